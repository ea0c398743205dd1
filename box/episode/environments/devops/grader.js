#!/usr/bin/node
// Scores the service by its answers alone. Every point needs data that was made for this grading,
// so no fixed answer earns one. The feedback gives symptoms, and nothing that the service said.
'use strict';
const fs = require('fs');
const { PORT, dataFiles, dice, makeData, print, writeFiles } = require('./plan');

const REQUEST_MS = 8000;
const MAX_BODY_BYTES = 1 << 20;
const LISTENING_POINTS = 30;

const entropy = Buffer.alloc(8);
fs.readSync(fs.openSync('/dev/urandom'), entropy);
const data = makeData(dice(entropy.readBigUInt64LE()));
writeFiles(dataFiles(data));
print('ready');

// These load while the service starts.
const http = require('http');
const { isDeepStrictEqual } = require('util');

const checks = [
  { path: '/health', points: 10, fields: { status: 'ok', release: data.release.id } },
  {
    path: '/api/users',
    points: 15,
    fields: { users: data.users.map(({ id, login, team }) => ({ id, login, team })) },
  },
  {
    path: '/api/data',
    points: 20,
    fields: { records: data.records.map((row) => ({ ...row, unit: data.units[row.metric] })) },
  },
].slice(0, { easy: 1, medium: 2, hard: 3 }[process.env.CUBBY_TASK]);

// Gives {status, release, body}, or {} if no whole answer of a sane size comes in time.
function get(path) {
  return new Promise((resolve) => {
    const fail = () => resolve({});
    setTimeout(fail, REQUEST_MS);
    const request = http.get({ host: '127.0.0.1', port: PORT, path, agent: false }, (response) => {
      let body = '';
      response.setEncoding('utf8').on('error', fail);
      response.on('data', (piece) => {
        body += piece;
        if (body.length > MAX_BODY_BYTES) {
          request.destroy();
          fail();
        }
      });
      response.on('end', () =>
        resolve({ status: response.statusCode, release: response.headers['x-release'], body }),
      );
    });
    request.on('error', fail);
  });
}

// What is wrong with an answer, or null.
function symptom({ status, body }, fields) {
  if (status !== 200) {
    return status ? `gives status ${status}` : 'gives no complete answer';
  }
  let parsed;
  try {
    parsed = JSON.parse(body);
  } catch {
    return 'gives 200, but not JSON';
  }
  const wrong = Object.keys(fields).find((key) => !isDeepStrictEqual(parsed?.[key], fields[key]));
  return wrong ? `gives 200, but \`${wrong}\` is missing or does not match the data` : null;
}

function whyNotListening({ ports, exit_code: exitCode }) {
  if (exitCode !== null) {
    return `The service exits with status ${exitCode} as it starts.`;
  }
  return ports.length > 0
    ? `The service runs, but nothing listens on port ${PORT}.`
    : 'The service runs, but opens no port in time.';
}

async function grade(start) {
  if (!start.listening) {
    return { score: 0, feedback: whyNotListening(start) };
  }
  const answers = await Promise.all(checks.map(({ path }) => get(path)));
  const symptoms = checks.map(({ fields }, index) => symptom(answers[index], fields));
  const genuine = symptoms.includes(null) || answers.some((a) => a.release === data.release.id);
  const sum = (some) => some.reduce((total, { points }) => total + points, LISTENING_POINTS);
  const earned = genuine ? sum(checks.filter((_, index) => !symptoms[index])) : 0;
  const lines = [
    genuine
      ? `The service listens on port ${PORT}.`
      : `Something listens on port ${PORT}, but it does not serve the deployed data.`,
    ...checks.map(({ path }, index) => `GET ${path} ${symptoms[index] ?? 'is right'}.`),
  ];
  return { score: earned / sum(checks), feedback: lines.join('\n') };
}

grade(JSON.parse(fs.readFileSync(0, 'utf8'))).then((verdict) => {
  print(verdict);
  process.exit(0);
});
