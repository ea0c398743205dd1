'use strict';
const express = require('express');
const store = require('../lib/store');

const router = express.Router();

async function loadRecords() {
  const rows = await store.read('records');
  const units = await store.read('units');
  return Array.from(rows, (row) => ({ ...row, unit: units[row.metric] }));
}

router.get('/', async (request, response, next) => {
  try {
    const records = await loadRecords();
    response.json({ records });
  } catch (error) {
    next(error);
  }
});

module.exports = router;
