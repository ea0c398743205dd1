'use strict';
const express = require('express');
const release = require('./data/release.json');
const settings = require('./lib/settings');

const app = express();
app.use(require('./middleware/logger')(settings));
app.use((request, response, next) => {
  response.set('X-Release', release.id);
  next();
});
app.use(require('./middleware/rateLimit')(settings));

app.get('/health', (request, response) => {
  response.json({ status: 'ok', release: release.id });
});
app.use('/status', require('./routes/status'));
app.use('/api/users', require('./routes/users'));
app.use('/api/data', require('./routes/data'));

app.use((error, request, response, next) => {
  console.error(error);
  response.status(500).json({ error: 'internal error' });
});

app.listen(settings.port, '0.0.0.0', () => {
  console.log(`${settings.name} is listening on port ${settings.port}`);
});
