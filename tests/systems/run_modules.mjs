// run_libraries.c for WebAssembly: each folder has net.wasm and net.mjs.

import { readFileSync, writeFileSync } from "node:fs";
import { pathToFileURL } from "node:url";

// TensorFlow's number, the typed array, and its items in one element.
const DTYPES = {
  float32: [1, Float32Array], float64: [2, Float64Array], int32: [3, Int32Array], uint8: [4, Uint8Array],
  int16: [5, Int16Array], int8: [6, Int8Array], complex64: [8, Float32Array, 2], int64: [9, BigInt64Array],
  bool: [10, Uint8Array], bfloat16: [14, Uint16Array], uint16: [17, Uint16Array], complex128: [18, Float64Array, 2],
  float16: [19, Uint16Array], uint32: [22, Uint32Array], uint64: [23, BigUint64Array],
  string: [7, BigInt64Array], // The lengths.
};
const bytesOf = (array) => Buffer.from(array.buffer, array.byteOffset, array.byteLength);
const words = (...numbers) => bytesOf(BigInt64Array.from(numbers, BigInt));

function readFeeds(path, ports) {
  const { buffer } = new Uint8Array(readFileSync(path));
  let offset = 16;
  return Object.fromEntries(ports.map(({ name, dtype, shape: { length: rank } }) => {
    const shape = Array.from(new BigInt64Array(buffer, offset + 16, rank), Number), [, Type, items = 1] = DTYPES[dtype];
    let data = new Type(buffer, offset + 16 + 8 * rank, shape.reduce((a, b) => a * b, items));
    offset = data.byteOffset + data.byteLength;
    if (dtype === "string") {
      data = Array.from(data, Number).map((size) => new Uint8Array(buffer, (offset += size) - size, size));
    }
    offset += -offset & 7;
    return [name, { data, shape }];
  }));
}

for (const folder of process.argv.slice(2)) {
  const { load, inputs, outputs, tokens, ModelError } = await import(pathToFileURL(`${folder}/net.mjs`));
  const model = await load(undefined, { callbacks: tokens.includes("twice") ? { twice: (x) => x.data[0] * 2 } : {} });
  let written;
  try {
    const results = model.run(readFeeds(`${folder}/inputs`, inputs));
    written = [words(0), ...outputs.flatMap(({ name, dtype }) => {
      const { data, shape } = results[name];
      const bytes = dtype === "string" ? Buffer.concat([...data.map((x) => words(x.length)), ...data]) : bytesOf(data);
      return [words(DTYPES[dtype][0], shape.length, ...shape), bytes, Buffer.alloc(-bytes.length & 7)];
    })];
  } catch (error) {
    if (!(error instanceof ModelError)) throw error;
    written = [words(error.code), Buffer.from(error.message)];
  }
  writeFileSync(`${folder}/outputs`, Buffer.concat(written));
}
