// A model compiled by tflower. In a page, a worker or Node:
//
//     const model = await load();
//     const results = model.run({ x: { data: new Float32Array(6), shape: [3, 2] } });

const MODEL = /* The model. */ null;

/** The `name`, `dtype` and `shape` of each. A size of null is known only at run time. */
export const { inputs, outputs } = MODEL;

/** Those that `load` can bind callbacks to. */
export const { tokens } = MODEL;

/** A failure of the model. `code` is TensorFlow's error code. */
export class ModelError extends Error {
  constructor(message, code, options) {
    super(message, options);
    this.name = "ModelError";
    this.code = code;
  }
}

const UNKNOWN = 2, INVALID_ARGUMENT = 3, RESOURCE_EXHAUSTED = 8, FAILED_PRECONDITION = 9;
// A tflower_tensor, whose two addresses each have 8 bytes.
const TENSOR = { data: 0, shape: 8, rank: 16, dtype: 20, size: 24 };

/** `source` is a URL, a Response, bytes or a WebAssembly.Module. `callbacks` has a function for each PyFunc's token. */
export async function load(source = new URL(encodeURIComponent(MODEL.file), import.meta.url), { callbacks = {} } = {}) {
  const module = source instanceof WebAssembly.Module ? source : await WebAssembly.compile(await read(source));
  return Model.create(module, Object.entries(callbacks));
}

async function read(source) {
  if (source instanceof ArrayBuffer || ArrayBuffer.isView(source)) return source;
  if (source.protocol === "file:" || (typeof source === "string" && globalThis.process && !source.includes("://"))) {
    return (await import(/* webpackIgnore: true */ "node:fs/promises")).readFile(source);
  }
  const response = source instanceof Response ? source : await fetch(source);
  if (!response.ok) throw new Error(`Cannot fetch ${response.url}: status ${response.status}`);
  return response.arrayBuffer();
}

const product = (sizes) => sizes.reduce((a, b) => a * b, 1);

const isNumber = (item) => ["number", "bigint", "boolean"].includes(typeof item);
const isText = (item) => typeof item === "string" || item instanceof Uint8Array;

/** An array with the bytes of each string. */
function asStrings(data, refuse) {
  if (isText(data)) data = [data];
  if (!Array.isArray(data) || !data.every(isText)) refuse("takes a flat array of strings or Uint8Arrays");
  return data.map((item) => typeof item === "string" ? new TextEncoder().encode(item) : item);
}

/** The dtype's typed array. Plain numbers are converted if only a float's precision can be lost. */
function asNumbers(data, dtype, refuse) {
  const Type = globalThis[dtype.array], given = isNumber(data) ? [data] : data;
  if (given instanceof Uint8ClampedArray && Type === Uint8Array) return given; // A canvas's pixels.
  if (given instanceof Type) return given;
  if (!Array.isArray(given)) refuse(`takes a ${dtype.array}, but was given ${given?.constructor.name ?? given}`);
  if (!given.every(isNumber)) refuse("must be a flat array of numbers");
  if (dtype.name.endsWith("float16")) refuse("takes the bits of its numbers, in a Uint16Array");
  if (dtype.array.startsWith("Float")) return Type.from(given, Number);
  if (!given.every((item) => Number.isInteger(Number(item)))) refuse(`takes ${dtype.name}, not fractions`);
  const integers = Type.from(given, dtype.array.startsWith("Big") ? BigInt : Number);
  if (given.some((item, place) => item != integers[place])) refuse(`has a number that ${dtype.name} cannot hold`);
  return integers;
}

/** A tensor as `{data, shape}`, checked. Bare data take the shape `declared`, of which one size may be null. */
function asTensor(value, dtype, declared, what) {
  const refuse = (why) => { throw new ModelError(`${what} ${why}`, INVALID_ARGUMENT); };
  let { data, shape } = value?.data === undefined ? { data: value } : value;
  data = dtype.name === "string" ? asStrings(data, refuse) : asNumbers(data, dtype, refuse);
  const count = data.length / dtype.items;
  if (shape === undefined) {
    if (declared.filter((size) => size === null).length > 1) refuse("needs a shape: give {data, shape}");
    shape = declared.map((size) => size ?? Math.floor(count / product(declared.map((other) => other ?? 1))));
  }
  if (!shape.every((size) => Number.isSafeInteger(size) && size >= 0) || product(shape) !== count) {
    refuse(`has ${count} elements, which do not make the shape [${shape}]`);
  }
  return { data, shape, dtype };
}

/** It has its own memory and variables, which last as long as it does. */
class Model {
  inputs = inputs;
  outputs = outputs;
  #exports; #context; #callbacks; #thrown; #isRunning = false;
  #blocks = []; // The memory of the present run's inputs, and then of the last callback's results.
  #inputBlocks = 0; // How many of those are the inputs'.

  static async create(module, callbacks) {
    const model = new Model();
    const tflower = {
      callback: (...values) => model.#callBack(...values.map((value) => value >>> 0)),
      milliseconds: () => performance.now(),
      drawRandomWord: (address) => (crypto.getRandomValues(model.#view(Uint8Array, address >>> 0, 8)), 1),
    };
    model.#start((await WebAssembly.instantiate(module, { tflower })).exports, callbacks);
    return model;
  }

  #start(exports, callbacks) {
    this.#exports = exports;
    this.#callbacks = callbacks;
    exports._initialize?.();
    this.#context = this.#call("create", 1);
    if (!this.#context) throw new ModelError("Out of memory", RESOURCE_EXHAUSTED);
    callbacks.forEach(([token], number) => {
      const name = this.#store(new TextEncoder().encode(`${token}\0`));
      this.#check(this.#call("bind", this.#context, name, this.#call("callback"), number));
    });
    this.#freeFrom(0);
  }

  /** Takes the inputs by name, where `x` means `x:0`. Gives `{data, shape}` for each output's name. */
  run(feeds = {}) {
    if (this.#isRunning) throw new ModelError("A callback cannot run its own model", FAILED_PRECONDITION);
    const given = new Map(Object.entries(feeds).map(([key, value]) => {
      const port = inputs.find(({ name }) => name === key) ?? inputs.find(({ name }) => name === `${key}:0`);
      if (port) return [port, value];
      const known = inputs.map(({ name }) => name).join(", ");
      throw new ModelError(`There is no input '${key}'. The model has ${known}`, INVALID_ARGUMENT);
    }));
    const tensors = inputs.map((port) => {
      if (!given.has(port)) throw new ModelError(`The input '${port.name}' is not fed`, INVALID_ARGUMENT);
      const dtype = MODEL.dtypes.find(({ name }) => name === port.dtype);
      return asTensor(given.get(port), dtype, port.shape, `The input '${port.name}'`);
    });
    this.#isRunning = true;
    try {
      const first = this.#store(new Uint8Array(TENSOR.size * (inputs.length + outputs.length)));
      const results = first + TENSOR.size * inputs.length;
      tensors.forEach((tensor, number) => this.#write(first + TENSOR.size * number, tensor));
      this.#inputBlocks = this.#blocks.length;
      this.#check(this.#call("run", this.#context, first, results));
      return Object.fromEntries(outputs.map(({ name }, number) => [name, this.#read(results + TENSOR.size * number)]));
    } finally {
      this.#freeFrom(0);
      this.#isRunning = false;
    }
  }

  /** An exception must not pass through the model, which has memory to release. It becomes the error's `cause`. */
  #callBack(number, operands, operandCount, results, resultCount) {
    try {
      this.#freeFrom(this.#inputBlocks);
      const [token, callback] = this.#callbacks[number];
      const tensors = Array.from({ length: operandCount }, (_, n) => this.#read(operands + TENSOR.size * n));
      const returned = callback(...tensors);
      for (let n = 0; n < resultCount; n++) {
        const address = results + TENSOR.size * n, value = resultCount === 1 ? returned : returned[n];
        const dtype = this.#dtypeAt(address), isScalar = dtype.name === "string" ? isText(value) : isNumber(value);
        this.#write(address, asTensor(value, dtype, isScalar ? [] : [null], `Result ${n} of '${token}'`));
      }
      return 0;
    } catch (error) {
      this.#thrown = error;
      return error instanceof ModelError ? error.code : UNKNOWN;
    }
  }

  #call(name, ...values) {
    return this.#exports[`${MODEL.stem}_${name}`](...values) >>> 0;
  }

  #check(status) {
    if (status === 0) return;
    const text = this.#view(Uint8Array, this.#call("error", this.#context)), cause = this.#thrown;
    this.#thrown = undefined;
    throw new ModelError(new TextDecoder().decode(text.subarray(0, text.indexOf(0))), status, cause && { cause });
  }

  /** Valid only until the next call, which may grow the memory. */
  #view(Type, address, length) {
    return new Type(this.#exports.memory.buffer, address, length);
  }

  #field(tensor, name) {
    return this.#view(Uint32Array, tensor + TENSOR[name], 1);
  }

  #dtypeAt(tensor) {
    return MODEL.dtypes.find(({ number }) => number === this.#field(tensor, "dtype")[0]);
  }

  #store(array) {
    const address = array.byteLength < 2 ** 31 && this.#exports.malloc(array.byteLength + 1) >>> 0;
    if (!address) throw new ModelError("Out of memory", RESOURCE_EXHAUSTED);
    this.#blocks.push(address);
    this.#view(Uint8Array, address).set(new Uint8Array(array.buffer, array.byteOffset, array.byteLength));
    return address;
  }

  #freeFrom(count) {
    for (const address of this.#blocks.splice(count)) this.#exports.free(address);
  }

  #write(tensor, { data, shape, dtype }) {
    const sizes = BigInt64Array.from(shape, BigInt);
    if (dtype.name === "string") { // Each element is an address and a length.
      data = BigInt64Array.from(data.flatMap((bytes) => [this.#store(bytes), bytes.length]), BigInt);
    }
    const fields = { data: this.#store(data), shape: this.#store(sizes), rank: shape.length, dtype: dtype.number };
    for (const [name, value] of Object.entries(fields)) this.#field(tensor, name)[0] = value;
  }

  #read(tensor) {
    const [data, sizes, rank] = ["data", "shape", "rank"].map((name) => this.#field(tensor, name)[0]);
    const shape = Array.from(this.#view(BigInt64Array, sizes, rank), Number), dtype = this.#dtypeAt(tensor);
    if (dtype.name === "string") {
      const words = this.#view(Uint32Array, data, 4 * product(shape));
      const bytesAt = (_, place) => this.#view(Uint8Array, words[4 * place], words[4 * place + 2]).slice();
      return { data: Array.from({ length: product(shape) }, bytesAt), shape };
    }
    return { data: this.#view(globalThis[dtype.array], data, product(shape) * dtype.items).slice(), shape };
  }
}
