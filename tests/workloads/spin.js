// Spends 400 ms of CPU time in hotLoop.
function hotLoop(state) {
  for (let i = 0; i < 1000000; ++i) state = (Math.imul(state, 31) + i) | 0;
  return state;
}

const start = process.cpuUsage();
let state = 1;
while (process.cpuUsage(start).user < 400000) state = hotLoop(state);
