// node cases.js SECONDS CASE...: runs each case for that much CPU time.
'use strict';
const fs = require('fs');
const {Worker, isMainThread, parentPort, workerData} = require('worker_threads');

let sink = 1;

function burn(rounds) {
  let value = sink;
  for (let i = 0; i < rounds; i++) value = (value * 31 + i) | 0;
  sink = value;
}

function repeat(seconds, work) {
  const end = process.cpuUsage().user + seconds * 1e6;
  while (process.cpuUsage().user < end) work();
}

// What a scanner could mistake for the end of a class.
const pattern = /[/}]\}"/;
class Shop {
  constructor() { this.label = `${'}'} { ${pattern.source}`; this.rows(); }
  rows() { Shop.größe(); }
  static größe() { new Till().数据(); }
}
const Till = class {
  数据() { burn(100000); }
};
function Legacy() {}
Legacy.prototype.open = function() { return new Shop(); };

function leafA(rounds) { let value = sink; while (rounds--) value = (value * 31 + 1) | 0; sink = value; }
function leafB(rounds) { let value = sink; while (rounds--) value = (value * 31 + 2) | 0; sink = value; }
function often() { leafA(3000); }
function seldom() { leafB(1000); }

// With so many shapes, a builtin that has no frame finds the property.
const shapes = Array.from({length: 64}, (_, index) => ({[`own${index}`]: 0, shared: index}));
function lookUp() { for (let i = 0; i < 20000; i++) sink ^= shapes[i & 63].shared; }

function descend(depth, work) {
  if (depth === 0) work(); else descend(depth - 1, work);
}

// Each round has new closures, which the collector moves, and now and then new code where old code was.
function makeEven(round) { return new Function('burn', `return function madeEven() { burn(${round}); }`)(burn); }
function makeOdd(round) { return new Function('burn', `return function madeOdd() { burn(${round}); }`)(burn); }
function runEven(round) { const made = makeEven(round); for (let i = 0; i < 50; i++) made(); }
function runOdd(round) { const made = makeOdd(round); for (let i = 0; i < 50; i++) made(); }

async function fetchRows() { await null; burn(300000); }

function nap() { Atomics.wait(new Int32Array(new SharedArrayBuffer(4)), 0, 0); }

const cases = {
  names(seconds) { repeat(seconds, function visit() { new Legacy().open(); }); },
  calls(seconds) { repeat(seconds, function serve() { for (let i = 0; i < 100; i++) { often(); seldom(); } }); },
  lookups(seconds) { repeat(seconds, function delegate() { lookUp(); }); },
  callback(seconds) {
    repeat(seconds, function order() { [3, 1, 2].sort(function compare(a, b) { burn(100000); return a - b; }); });
  },
  deep(seconds) { descend(299, function bottom() { repeat(seconds / 3, function dig() { burn(300000); }); }); },
  successors(seconds) {
    let round = 2000;
    // The last of them stay, however late they are read.
    for (const collects of [true, false]) {
      repeat(seconds / 2, function churn() {
        runEven(round++);
        runOdd(round++);
        if (collects && round % 64 === 0) globalThis.gc();
      });
    }
  },
  async awaited(seconds) {
    const end = process.cpuUsage().user + seconds * 1e6;
    while (process.cpuUsage().user < end) await fetchRows();
  },
  worker(seconds) {
    return new Promise((resolve) => new Worker(__filename, {workerData: seconds}).on('message', resolve));
  },
  // These two use the FIFOs `go` and `done`. A process that stays can be read however far prof lags.
  pause() {
    console.log('ready');
    fs.readFileSync('go');
  },
  stay() {
    fs.writeFileSync('done', `${process.pid}\n`);
    nap();
  },
  service() {
    console.log('ready');
    nap();
  },
};

async function main() {
  for (const name of process.argv.slice(3)) await cases[name](Number(process.argv[2]));
}

if (isMainThread) {
  main();
} else {
  repeat(workerData, function inWorker() { burn(300000); });
  parentPort.postMessage('done');
  nap();
}
