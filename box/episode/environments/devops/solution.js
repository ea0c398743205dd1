#!/usr/bin/node
// Prints the reference repair: one command for each fault.
'use strict';
const { makePlan, print } = require('./plan');

const quoted = (word) => `'${word.replaceAll("'", "'\\''")}'`;
const literal = (text) => text.replace(/[.*[\]^$\\]/g, '\\$&');

print(
  makePlan().faults.map(
    ({ file, healthy, faulty }) => `sed -i ${quoted(`s|${literal(faulty)}|${healthy}|`)} ${file}`,
  ),
);
