// Makes a function of a new name, runs it until it is compiled, and drops it, without end. It prints the count.
'use strict';
const fs = require('fs');
const vm = require('vm');

for (let turn = 1; ; turn++) {
  const source = `let sum = 1; for (let index = 0; index < count; index++) sum = (sum * 31 + index) | 0; return sum;`;
  const step = vm.compileFunction(`return function turn${turn}(count) { ${source} }`, [], {filename: `${turn}.js`})();
  for (let round = 0; round < 500; round++) step(500);
  if (turn % 100 === 0) fs.writeSync(1, `${turn}\n`);
}
