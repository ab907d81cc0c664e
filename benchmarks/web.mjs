// The part of web.py that runs in Node. The working folder has net.wasm, net.mjs and the inputs.

import { readFileSync, writeFileSync } from "node:fs";
import { pathToFileURL } from "node:url";

const ROUNDS = 10;
const ARRAYS = { float32: Float32Array, float64: Float64Array, int32: Int32Array, int64: BigInt64Array, uint8: Uint8Array, bool: Uint8Array };
const plan = JSON.parse(process.argv[2]), milliseconds = 1000 * Number(process.argv[3]);
const inputs = plan.inputs.map((input, number) => (
  { ...input, data: new ARRAYS[input.dtype](new Uint8Array(readFileSync(`input${number}`)).buffer) }
));

// An engine has a `call`, and a way to list its results with their dtypes.

async function tflower() {
  const { load, outputs } = await import(pathToFileURL("net.mjs"));
  const model = await load(), feeds = Object.fromEntries(inputs.map((input) => [input.name, input]));
  return { call: () => model.run(feeds), list: (results) => outputs.map(({ name, dtype }) => ({ ...results[name], dtype })) };
}

async function onnxruntime() {
  const ort = await import(pathToFileURL(`${plan.peer}/ort.wasm.min.mjs`));
  Object.assign(ort.env.wasm, { numThreads: 1, wasmBinary: readFileSync(`${plan.peer}/ort-wasm-simd-threaded.wasm`) });
  const session = await ort.InferenceSession.create(readFileSync(plan.onnx), { executionProviders: ["wasm"] });
  const feeds = Object.fromEntries(inputs.map(({ name, dtype, data, shape }) => [name, new ort.Tensor(dtype, data, shape)]));
  const list = (results) => plan.outputs.map((name) => results[name]).map(({ data, dims, type }) => ({ data, shape: dims, dtype: type }));
  return { call: () => session.run(feeds), list };
}

/** The milliseconds of a call, on average over so long. */
async function time(call, duration) {
  const start = performance.now();
  let calls = 0;
  do {
    await call();
    calls++;
  } while (performance.now() - start < duration);
  return (performance.now() - start) / calls;
}

const engines = Object.entries({ tflower: await tflower(), "onnxruntime-web": await onnxruntime() }), reports = {};
for (const [name, { call, list }] of engines) {
  await time(call, milliseconds / 2); // Node optimises a function only once it has run for a while.
  const outputs = list(await call()).map(({ data, shape, dtype }, number) => {
    writeFileSync(`${name}${number}`, data);
    return { file: `${name}${number}`, shape, dtype };
  });
  reports[name] = { outputs, milliseconds: [] };
}
for (let round = 0; round < ROUNDS; round++) {
  for (const [name, { call }] of engines) reports[name].milliseconds.push(await time(call, milliseconds / ROUNDS));
}
console.log(JSON.stringify(reports));
