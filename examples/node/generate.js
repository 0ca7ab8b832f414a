// Generates a series from a caption with an ONNX export of a compact model. docs/onnx.md describes the graph.
// The DiT draws the caption as free-form text: stated values are approximate, and calendar phrases are not placed.
//   node generate.js DIRECTORY "rises from 20 to 80" [LENGTH] [SEED]
import { readFileSync } from "node:fs";
import ort from "onnxruntime-node";

const NUMBER_WORDS = `zero one two three four five six seven eight nine ten eleven twelve thirteen fourteen fifteen
  sixteen seventeen eighteen nineteen`.split(/\s+/);
const UNSUPPORTED_PATTERN =
  /\d|[^ -~]|^(third|fifth|eighth|ninth|twelfth|(twen|thir|for|fif|six|seven|eigh|nine)t(y|ieth)|dozen|hundred|thousand|(m|b|tr)illion)$/;
const TOKEN_PATTERN =
  /((?:(?<![\w%)])-)?(?<![\w.])(?:\d{1,3}(?:,\d{3})+|\d+)(?:\.\d+)?(?:e[-+]?\d+)?)(st|nd|rd|th)?(?!\w)|-\$|[a-z\d]+|\S/g;

// Returns [id, value] pairs. A number is one token, whose id encodes its notation. Other words use greedy WordPiece.
function tokenizeCaption(caption, vocabulary) {
  const tokens = [[vocabulary.get("[CLS]"), 0]];
  let previousWord = "";
  for (const [word, digits, ordinal] of caption.toLowerCase().matchAll(TOKEN_PATTERN)) {
    const isNumber = digits !== undefined || NUMBER_WORDS.includes(word);
    const isUnsupported = isNumber
      ? ["minus", "negative"].includes(previousWord)
      : UNSUPPORTED_PATTERN.test(word) || NUMBER_WORDS.includes(word.replace(/th$/, "")) || word === "-$";
    if (isUnsupported) {
      throw new Error(`this example cannot parse "${word}": write numbers in digits, and words in ASCII`);
    }
    previousWord = word;
    if (digits) tokens.push([vocabulary.get(ordinal ? "1" : "0"), Number(digits.replaceAll(",", ""))]);
    else if (isNumber) tokens.push([vocabulary.get("2"), NUMBER_WORDS.indexOf(word)]);
    else tokens.push(...splitWordPieces(word, vocabulary).map((id) => [id, 0]));
  }
  return tokens;
}

function splitWordPieces(word, vocabulary) {
  const ids = [];
  for (let start = 0, end = word.length; start < word.length; ) {
    const id = vocabulary.get((start ? "##" : "") + word.slice(start, end));
    if (id !== undefined) [ids[ids.length], start, end] = [id, end, word.length];
    else if (--end === start) return [vocabulary.get("[UNK]")];
  }
  return ids;
}

// Philox4x32-10 for row 0 and sample 0, which reproduces Python's output. The graph accepts any random numbers.
function sampleUniform(seed, stream, count) {
  const toUint32 = (x) => BigInt.asUintN(32, x);
  const values = [];
  for (let block = 0n; values.length < count; block++) {
    let words = [block, 0n, 0n, stream << 31n];
    for (let round = 0n; round < 10n; round++) {
      const [p, q] = [0xd2511f53n * words[0], 0xcd9e8d57n * words[2]];
      const [a, b] = [toUint32(seed + round * 0x9e3779b9n), toUint32((seed >> 32n) + round * 0xbb67ae85n)];
      words = [(q >> 32n) ^ words[1] ^ a, toUint32(q), (p >> 32n) ^ words[3] ^ b, toUint32(p)];
    }
    values.push(...words.map((word) => (Number(word >> 9n) + 0.5) / 2 ** 23));
  }
  return values;
}

const sampleNormal = (seed, count) =>
  sampleUniform(seed, 0n, count).map(
    (_, i, u) => Math.sqrt(-2 * Math.log(u[i & ~1])) * (i % 2 ? Math.sin : Math.cos)(2 * Math.PI * u[i | 1]),
  );

const [directory, caption, lengthArgument = "96", seedArgument = "0"] = process.argv.slice(2);
const [length, seed] = [Number(lengthArgument), BigInt(seedArgument)];
const { grid, vae, bounds } = JSON.parse(readFileSync(`${directory}/config.json`)).model;
const words = readFileSync(`${directory}/words.txt`, "utf8").trim().split(/\s+/);
const tokens = tokenizeCaption(caption, new Map(words.map((word, id) => [word, id])));

const patchSize = grid.patches.find(([maxLength]) => length <= maxLength)?.[1];
if (!(patchSize && Number.isInteger(length) && length >= 2)) {
  throw new Error(`the model cannot generate ${lengthArgument} points`);
}
const minFrames = grid.shortest;
const intervalCount = Math.ceil(length / 4) - 1;
const gridLength = intervalCount ? intervalCount * Math.ceil((minFrames - 1) / intervalCount) + 1 : minFrames;
const patchCount = Math.ceil(gridLength / patchSize);
const noise = sampleNormal(seed, patchCount * patchSize * vae.channels);

const createTensor = (type, values, shape) =>
  new ort.Tensor(type, type === "int64" ? values.map(BigInt) : values, shape);
const session = await ort.InferenceSession.create(`${directory}/model.onnx`);
const { series } = await session.run({
  tokens: createTensor("int64", tokens.map(([id]) => id), [1, tokens.length]),
  numbers: createTensor("float64", tokens.map(([, value]) => value), [1, tokens.length]),
  lengths: createTensor("int64", [length], [1]),
  spans: createTensor("int64", [0, length], [1, 2]),
  known: createTensor("float64", [NaN], [1, 1]),
  anchors: createTensor("float64", [NaN, NaN], [1, 2]),
  rhythms: createTensor("float32", [0, 0, 0], [1, 3]),
  ...(bounds && { data_units: createTensor("bool", [1], [1]) }),
  rows: createTensor("int64", [0], [1]),
  draws: createTensor("float32", sampleUniform(seed, 1n, 32), [1, 32]),
  noise: createTensor("float32", noise, [1, patchCount, patchSize, vae.channels]),
});
console.log(series.data.slice(0, length).join("\n"));
