// What a task and a seed decide: the healthy service, its data, and the faults to plant in it.
'use strict';
const fs = require('fs');
const path = require('path');

const PORT = 3000;
const FAULT_COUNTS = { easy: 1, medium: 2, hard: 3 };
const NAMES = ['amber', 'birch', 'cedar', 'dune', 'ember', 'fjord', 'grove', 'heath', 'isle'];
const TEAMS = ['billing', 'search', 'storage', 'support'];
const METRICS = ['queue_depth', 'latency_ms', 'disk_percent', 'open_files', 'retries'];
const PROFILES = ['production', 'live', 'primary', 'main'];

// Each is a file, the healthy text and the faulty one, which occur once in that file.
const MISSING_PARENTHESES = [
  ['routes/users.js', "require('../lib/store');", "require('../lib/store';"],
  ['routes/users.js', 'user.team === team);', 'user.team === team;'],
  ['routes/users.js', 'Number(request.params.id);', 'Number(request.params.id;'],
  ['routes/users.js', 'users.map(publicFields) });', 'users.map(publicFields });'],
  ['routes/users.js', "{ error: 'no such user' });", "{ error: 'no such user' };"],
  ['routes/data.js', 'next(error);', 'next(error;'],
  ['lib/settings.js', "require('../config.json');", "require('../config.json';"],
  ['lib/store.js', "'utf8'));", "'utf8');"],
  ['server.js', "require('./routes/users'));", "require('./routes/users');"],
];
const MISSING_AWAITS = [
  ['lib/records.js', "= await store.read('records')"],
  ['lib/records.js', "= await store.read('units')"],
  ['routes/data.js', '= await loadRecords()'],
].map(([file, text]) => [file, text, text.replace('await ', '')]);

// A linear congruential generator, since Math.random takes no seed.
function dice(seed) {
  let state = BigInt(seed);
  const below = (bound) => {
    state = BigInt.asUintN(64, state * 6364136223846793005n + 1442695040888963407n);
    return Number((state >> 33n) % BigInt(bound));
  };
  const pick = (choices) => choices[below(choices.length)];
  const hex = () => below(2 ** 30).toString(16).padStart(8, '0');
  below(1);
  return { below, pick, hex };
}

// The contents of data/, by file.
function makeData({ below, pick, hex }) {
  const some = (make) => Array.from({ length: 4 + below(5) }, (_, index) => make(index + 1));
  return {
    release: { id: hex() + hex() },
    users: some((id) => ({ id, login: `${pick(NAMES)}-${hex()}`, team: pick(TEAMS), key: hex() })),
    records: some((id) => ({ id, metric: pick(METRICS), value: below(1e6) })),
    units: Object.fromEntries(METRICS.map((metric) => [metric, `unit-${hex()}`])),
  };
}

const json = (value) => `${JSON.stringify(value, null, 2)}\n`;

function dataFiles(data) {
  return Object.entries(data).map(([name, value]) => [`data/${name}.json`, json(value)]);
}

function sourceFiles(folder = '') {
  const root = path.join(__dirname, 'app');
  return fs.readdirSync(path.join(root, folder), { withFileTypes: true }).flatMap((entry) => {
    const name = path.join(folder, entry.name);
    return entry.isDirectory()
      ? sourceFiles(name)
      : [[name, fs.readFileSync(path.join(root, name), 'utf8')]];
  });
}

// The port in force is the default, the active profile's or that of .env. The rest are decoys.
function makeSettings({ below, pick }) {
  const profile = pick(PROFILES);
  const config = {
    profile,
    defaults: { port: 9000 + below(900), requestsPerMinute: 600 + 60 * below(10) },
    profiles: { development: { port: 8000 + below(900) }, [profile]: { logRequests: true } },
  };
  const labels = `SERVICE_NAME=${pick(NAMES)}-api\nREGION=zone-${1 + below(9)}\n`;
  const wrong = PORT + 1 + below(4000);
  const section = pick([config.defaults, config.profiles[profile], null]);
  if (!section) {
    const portFault = ['.env', `PORT=${PORT}`, `PORT=${wrong}`];
    return { config, labels: `${labels}PORT=${PORT}\n`, portFault };
  }
  section.port = PORT;
  return { config, labels, portFault: ['config.json', `"port": ${PORT}`, `"port": ${wrong}`] };
}

function oldLog({ below, pick }) {
  const complaints = [
    `Error: connect ECONNREFUSED 127.0.0.1:${5400 + below(90)} (reporting database)`,
    "Error: Cannot find module './middleware/session'",
    `Warning: the rate limit was reached by 10.0.${below(250)}.${below(250)}`,
  ];
  const line = (_, day) => `2023-03-1${day}T04:${10 + below(50)}:00Z ${pick(complaints)}\n`;
  return Array.from({ length: 5 }, line).join('');
}

function makePlan(task = process.env.CUBBY_TASK, seed = process.env.CUBBY_SEED) {
  const random = dice(seed);
  const { config, labels, portFault } = makeSettings(random);
  const files = new Map([
    ...sourceFiles(),
    ...dataFiles(makeData(random)),
    ['config.json', json(config)],
    ['.env', labels],
    ['logs/error.log', oldLog(random)],
  ]);
  const faults = [portFault, random.pick(MISSING_PARENTHESES), random.pick(MISSING_AWAITS)].map(
    ([file, healthy, faulty]) => ({ file, healthy, faulty }),
  );
  return { files, faults: faults.slice(0, FAULT_COUNTS[task]) };
}

// Every file gets the same time, so that none stands out and a seed's listings are all alike.
function writeFiles(files) {
  const time = new Date('2024-01-15T09:00:00Z');
  for (const [name, text] of files) {
    fs.mkdirSync(path.dirname(name), { recursive: true });
    fs.writeFileSync(name, text);
    fs.utimesSync(name, time, time);
    fs.utimesSync(path.dirname(name), time, time);
  }
}

// console.log would load Node's streams, which takes longer than all the rest.
const print = (value) => fs.writeSync(1, `${JSON.stringify(value)}\n`);

module.exports = { PORT, dataFiles, dice, makeData, makePlan, print, writeFiles };
