// Two jobs on Node's thread pool. With "ordered" it wrongly expects them to finish in order.
const assert = require('assert');
const crypto = require('crypto');
const fs = require('fs');
const zlib = require('zlib');

const finished = [];
crypto.pbkdf2('first', 'salt', 1, 16, 'sha1', () => finished.push('first'));
crypto.pbkdf2('second', 'salt', 1, 16, 'sha1', () => finished.push('second'));
fs.readFile(__filename, (error, text) => {
  assert.ifError(error);
  zlib.gzip(text, (error, packed) => assert.ok(zlib.gunzipSync(packed).equals(text)));
});
process.on('exit', () => {
  assert.deepStrictEqual(process.argv[2] === 'ordered' ? finished : finished.sort(), ['first', 'second']);
});
