// Makes calls with an official TypeScript client, and prints their results as JSON.
// The argument is {major, url, headers} or {major, command, env}, with `calls`: [name, arguments].
// Each call has a short timeout, which only progress can reset. Once a call has outlasted that,
// the file /workspace/late is made.
const TIMEOUT_MS = 8000;
const job = JSON.parse(process.argv[2]);
const sdk =
  job.major === 1
    ? {
        ...require("@modelcontextprotocol/sdk/client/index.js"),
        ...require("@modelcontextprotocol/sdk/client/stdio.js"),
        ...require("@modelcontextprotocol/sdk/client/streamableHttp.js"),
      }
    : {
        ...require("@modelcontextprotocol/client"),
        ...require("@modelcontextprotocol/client/stdio"),
      };

async function call(client, name, values) {
  const began = performance.now();
  const progress = [];
  let marking;
  const options = {
    timeout: TIMEOUT_MS,
    resetTimeoutOnProgress: true,
    onprogress(notice) {
      progress.push(notice.progress);
      if (performance.now() - began > TIMEOUT_MS) {
        marking ??= client.callTool({ name: "exec", arguments: { command: "touch late" } });
      }
    },
  };
  const request = { name, arguments: values };
  const rest = job.major === 1 ? [undefined, options] : [options];
  const result = await client.callTool(request, ...rest).catch(({ message }) => ({ message }));
  await marking;
  return { ...result, progress };
}

async function main() {
  const client = new sdk.Client(
    { name: "test", version: "1" },
    { versionNegotiation: { mode: "auto" } },
  );
  await client.connect(
    job.url
      ? new sdk.StreamableHTTPClientTransport(new URL(job.url), {
          requestInit: { headers: job.headers },
        })
      : new sdk.StdioClientTransport({ command: job.command, args: ["mcp"], env: job.env }),
  );
  const { tools } = await client.listTools();
  const results = [];
  for (const [name, values] of job.calls) {
    results.push(await call(client, name, values));
  }
  await client.close();
  console.log(JSON.stringify({ tools: tools.map((tool) => tool.name), results }));
}

main();
