// Serves crabline's Telegram on loopback until its input ends, and prints how to reach it.
// The package's index would load every other platform too.
const folder = `${process.env.NODE_PATH}/@openclaw/crabline/dist/src`;

import(`${folder}/servers/telegram.js`).then(async ({ startTelegramServer }) => {
  const server = await startTelegramServer({ recorderPath: process.argv[2] });
  console.log(JSON.stringify(server.manifest));
  process.stdin.on("end", () => process.exit()).resume();
});
