'use strict';
const express = require('express');
const store = require('../lib/store');

const router = express.Router();
const publicFields = ({ id, login, team }) => ({ id, login, team });

router.get('/', async (request, response, next) => {
  try {
    const { team } = request.query;
    const everyone = await store.read('users');
    const users = everyone.filter((user) => !team || user.team === team);
    response.json({ users: users.map(publicFields) });
  } catch (error) {
    next(error);
  }
});

router.get('/:id', async (request, response, next) => {
  try {
    const id = Number(request.params.id);
    const everyone = await store.read('users');
    const found = everyone.find((user) => user.id === id);
    if (!found) {
      response.status(404).json({ error: 'no such user' });
      return;
    }
    response.json(publicFields(found));
  } catch (error) {
    next(error);
  }
});

module.exports = router;
