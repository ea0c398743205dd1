'use strict';
const express = require('express');
const { loadRecords } = require('../lib/records');

const router = express.Router();

router.get('/', async (request, response, next) => {
  try {
    const records = await loadRecords();
    response.json({ records });
  } catch (error) {
    next(error);
  }
});

module.exports = router;
