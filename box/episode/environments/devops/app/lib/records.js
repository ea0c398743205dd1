'use strict';
const store = require('./store');

exports.loadRecords = async () => {
  const rows = await store.read('records');
  const units = await store.read('units');
  return Array.from(rows, (row) => ({ ...row, unit: units[row.metric] }));
};
