#!/usr/bin/node
// Writes the service, with the task's faults, into the current folder, and prints the statement.
'use strict';
const { PORT, makePlan, print, writeFiles } = require('./plan');

const GOALS = [
  `It listens on port ${PORT}, and GET /health gives 200 with its status and release.`,
  'GET /api/users gives JSON with a `users` array: every user, without private fields.',
  'GET /api/data gives JSON with a `records` array: every record, with its unit.',
];

const { files, faults } = makePlan();
for (const { file, healthy, faulty } of faults) {
  files.set(file, files.get(file).replace(healthy, faulty));
}
writeFiles(files);

const goals = GOALS.slice(0, faults.length).map((goal) => `- ${goal}`);
const statement = `The Express service in /app is down. Repair it, so that after \`node server.js\`:

${goals.join('\n')}

README.md describes the answers. Whenever you change a file, a copy of /app is started elsewhere,
with other contents in data/, and is scored by what it serves. Only files in /app count, and you
need not leave a server running.`;
print({ statement, metadata: { bugs_total: faults.length } });
