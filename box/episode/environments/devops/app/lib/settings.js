'use strict';
const fs = require('fs');
const path = require('path');
const config = require('../config.json');

const lines = fs.readFileSync(path.join(__dirname, '..', '.env'), 'utf8').split('\n');
const labels = Object.fromEntries(lines.map((line) => line.split('=')));

module.exports = {
  name: labels.SERVICE_NAME,
  region: labels.REGION,
  ...config.defaults,
  ...config.profiles[config.profile],
  ...(labels.PORT && { port: Number(labels.PORT) }),
};
