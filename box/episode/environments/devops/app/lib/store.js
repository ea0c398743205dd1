'use strict';
const fs = require('fs');
const path = require('path');

exports.read = async (table) => {
  const file = path.join(__dirname, '..', 'data', `${table}.json`);
  return JSON.parse(await fs.promises.readFile(file, 'utf8'));
};
