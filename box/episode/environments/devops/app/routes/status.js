'use strict';
const express = require('express');
const settings = require('../lib/settings');

const router = express.Router();

router.get('/', (request, response) => {
  response.json({ name: settings.name, region: settings.region });
});

module.exports = router;
