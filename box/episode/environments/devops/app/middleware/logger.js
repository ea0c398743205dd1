'use strict';

module.exports = (settings) => (request, response, next) => {
  if (settings.logRequests) {
    response.on('finish', () => {
      console.log(`${request.method} ${request.originalUrl} ${response.statusCode}`);
    });
  }
  next();
};
