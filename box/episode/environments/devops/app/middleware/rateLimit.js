'use strict';

module.exports = (settings) => {
  const counts = new Map();
  setInterval(() => counts.clear(), 60 * 1000).unref();

  return (request, response, next) => {
    const count = (counts.get(request.ip) ?? 0) + 1;
    counts.set(request.ip, count);
    if (count > settings.requestsPerMinute) {
      response.status(429).json({ error: 'too many requests' });
      return;
    }
    next();
  };
};
