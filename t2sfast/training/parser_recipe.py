"""Train the caption parser. The run is seeded, and repeating the command resumes it from its checkpoint."""

import argparse
import logging
from collections import Counter
from contextlib import suppress
from functools import partial
from itertools import pairwise
from pathlib import Path
from random import Random
from typing import NamedTuple

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor, nn

from t2sfast.captions.annotated import AnnotatedCaption
from t2sfast.captions.corpus.parser_corpus import ParserCorpus
from t2sfast.models.t2s.caption_parser import DEPTH, LEARNED_WORD_COUNT, CaptionParser, load_parser, save_parser
from t2sfast.models.t2s.serialization import BUNDLED_DIRECTORY, load_model
from t2sfast.models.t2s.token_batch import ORDER_FEATURE_COUNT
from t2sfast.ops import Packing, Runtime
from t2sfast.specification.builder import is_plain
from t2sfast.tokenization.clause_labels import DOMAINS, FLAGS, HEADS, KINDS, MODES, ROLES, SENSES
from t2sfast.tokenization.parser_tokens import (
    LITERAL_FEATURE_COUNT,
    NUMBER_FEATURE_COUNT,
    pack_tokens,
    tokenize_caption,
)
from t2sfast.training.dataloader import iterate_with_echoing
from t2sfast.training.loop import TrainingConfig, run_training_loop

PLAIN_FRACTION = 0.15  # of each batch: captions of the phrase grammar, which label only the caption-level heads
IGNORED = -100


class ParserBatch(NamedTuple):
    lengths: np.ndarray
    ids: Tensor
    features: Tensor
    token_labels: Tensor  # (tokens, 5): kind, boundary, role, sense and clause index, or IGNORED
    flags: Tensor  # (clauses, flags)
    caption_labels: Tensor  # (captions, 3): domain, mode and whether it is plain


def _label_tokens(example: AnnotatedCaption, first_clause_index: int) -> np.ndarray:
    labels, clauses = np.zeros((len(example.tokens.ids), 5), np.int64), example.parsed.clauses
    labels[0] = IGNORED
    bounds = pairwise([*(clause.first_token for clause in clauses), len(labels)])
    for index, (clause, (start, stop)) in enumerate(zip(clauses, bounds, strict=True), first_clause_index):
        labels[start:stop, 0], labels[start, 1], labels[start:stop, 4] = KINDS.index(clause.kind), 1, index
        for argument in clause.arguments:
            labels[argument.token_index, 2:4] = ROLES.index(argument.role), SENSES.index(argument.sense)
    return labels


def sample_parser_batch(corpus: ParserCorpus, batch_size: int, seed: int, index: int) -> ParserBatch:
    random, plain_count = Random(seed << 32 | index), round(PLAIN_FRACTION * batch_size)
    examples = [corpus.draw_annotated(random) for _ in range(batch_size - plain_count)]
    plain_tokens = [tokenize_caption(corpus.draw_plain_caption(random), corpus.tokenizer) for _ in range(plain_count)]
    token_labels, flags, caption_labels = [], list[list[bool]](), []
    for example in examples:
        parsed = example.parsed
        token_labels.append(_label_tokens(example, len(flags)))
        flags += [[flag in clause.flags for flag in FLAGS] for clause in parsed.clauses]
        has_plain_label, has_reference = False, parsed.has_reference
        with suppress(ValueError):
            has_plain_label = not has_reference and is_plain(parsed, example.tokens.literals)
        domain = IGNORED if has_reference else DOMAINS.index(parsed.domain)  # such captions have no domain label
        caption_labels.append((domain, MODES.index(parsed.mode), has_plain_label))
    token_labels += [np.full((len(tokens.ids), 5), IGNORED) for tokens in plain_tokens]
    caption_labels += [(IGNORED, 0, True)] * plain_count
    lengths, ids, features = pack_tokens([*(example.tokens for example in examples), *plain_tokens])
    arrays = ids, features, np.concatenate(token_labels), np.array(flags, np.float32), np.array(caption_labels)
    return ParserBatch(lengths, *map(torch.from_numpy, arrays))


class ParserObjective(nn.Module):
    def __init__(self, parser: CaptionParser, runtime: Runtime) -> None:
        super().__init__()
        self.parser, self.runtime = parser, runtime

    def _compute_noisy_logits(self, batch: ParserBatch, packing: Packing, generator: torch.Generator) -> Tensor:
        """Perturb the inputs, so that the parser generalizes to words and magnitudes that it has not seen."""
        parser, ids = self.parser, batch.ids
        draws = torch.rand(len(ids), 3, generator=generator, device=ids.device)
        is_word = batch.features.sum(1) == 0
        vectors = parser.word_embedding(ids)
        vectors = vectors + 0.4 * vectors.std() * torch.randn(vectors.shape, generator=generator, device=ids.device)
        is_masked = is_word & (draws[:, 0] < 0.03)
        word_indices = parser.word_indices[ids].long() * ~(is_masked | (draws[:, 1] < 0.3))
        is_number_feature = (
            torch.arange(LITERAL_FEATURE_COUNT, device=ids.device) >= LITERAL_FEATURE_COUNT - NUMBER_FEATURE_COUNT
        )
        features = batch.features * ~(is_number_feature & (draws[:, 2:] < 0.2))
        return parser.compute_logits(
            vectors * ~is_masked[:, None], word_indices, features, packing, self.runtime
        ).float()

    def forward(self, batch: ParserBatch, generator: torch.Generator) -> dict[str, Tensor]:
        packing = Packing(batch.lengths, batch.ids.device)
        logits = self._compute_noisy_logits(batch, packing, generator)
        caption_logits, is_labelled = logits[packing.offsets[:-1].long()], batch.token_labels[:, 0] != IGNORED
        logits, (kinds, boundaries, roles, senses, clauses) = logits[is_labelled], batch.token_labels[is_labelled].T
        # One word can set a flag, so a clause's odds are the sum of its tokens' odds.
        flag_odds = logits[:, HEADS["flags"]].clamp(max=40).exp()
        flag_logits = torch.full_like(batch.flags, 1e-20).index_add(0, clauses, flag_odds).log()
        domains, modes, plain_labels = batch.caption_labels.T
        cross_entropy = partial(F.cross_entropy, label_smoothing=0.01)
        return {
            "kind": cross_entropy(logits[:, HEADS["kind"]], kinds),
            "boundary": 2 * F.binary_cross_entropy_with_logits(logits[:, HEADS["boundary"].start], boundaries.float()),
            "role": 5 * F.cross_entropy(logits[:, HEADS["role"]], roles),
            "sense": 4 * F.cross_entropy(logits[:, HEADS["sense"]], senses),
            "flags": 0.8 * len(FLAGS) * F.binary_cross_entropy_with_logits(flag_logits, batch.flags),
            "domain": 0.3 * cross_entropy(caption_logits[:, HEADS["domain"]], domains),
            "mode": 0.5 * F.cross_entropy(caption_logits[:, HEADS["mode"]], modes),
            "plain": 0.4
            * F.binary_cross_entropy_with_logits(caption_logits[:, HEADS["plain"].start], plain_labels.float()),
        }


@torch.no_grad()
def initialize_parser(corpus_size: int = 6000) -> CaptionParser:
    """Return a parser that starts from the bundled caption encoder, with learned vectors for the frequent words."""
    model = load_model(BUNDLED_DIRECTORY)
    encoder, parser = model.encoder, CaptionParser(model.word_embedding)
    for name in ("word_projection", "down_projection", "local_convolution"):
        getattr(parser.embed, name).load_state_dict(getattr(encoder.embed, name).state_dict())
    parser.embed.feature_projection.weight.normal_(std=0.3)
    parser.embed.feature_projection.weight[:, :ORDER_FEATURE_COUNT] = encoder.embed.feature_projection.weight[
        :, :ORDER_FEATURE_COUNT
    ]
    parser.embed.integer_embedding.weight[:] = encoder.embed.integer_embedding.weight[0]
    transformers = encoder.text_transformer, encoder.joint_transformer
    for block, source in zip(parser.transformer.blocks, [x for t in transformers for x in t.blocks], strict=False):
        block.load_state_dict(source.state_dict())
    parser.transformer.modulation[:] = torch.cat([x.modulation for x in transformers], 1)[:, : 2 * DEPTH]
    parser.head.bias[HEADS["flags"]] = -4
    corpus, random = ParserCorpus(model.word_embedding.tokenizer, model.word_embedding.entries), Random(0)
    counts = Counter(i for _ in range(corpus_size) for i in corpus.draw_annotated(random, False).tokens.ids)
    frequent_ids = [word_id for word_id, _ in counts.most_common(LEARNED_WORD_COUNT - 1)]
    parser.word_indices[frequent_ids] = torch.arange(1, len(frequent_ids) + 1, dtype=torch.int16)
    return parser


def main(argv: list[str] | None = None) -> None:
    arguments = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.ArgumentDefaultsHelpFormatter)
    arguments.add_argument("directory", type=Path, help="output directory; the parser is its subdirectory 'parser'")
    arguments.add_argument("--steps", type=int, default=8000)
    arguments.add_argument("--batch", type=int, default=64)
    arguments.add_argument("--learning-rate", type=float, default=3e-3)
    arguments.add_argument("--initial", type=Path, help="a parser to continue from, instead of the caption encoder")
    arguments.add_argument("--all-lines", action="store_true", help="also train on the held-out lines")
    arguments.add_argument("--device", default="cuda" if torch.cuda.is_available() else "cpu")
    arguments.add_argument("--workers", type=int, default=0, help="data loader processes")
    arguments.add_argument("--seed", type=int, default=0)
    args = arguments.parse_args(argv)
    logging.basicConfig(level=logging.INFO, format="%(asctime)s %(message)s", datefmt="%X")
    torch.manual_seed(args.seed)
    device = torch.device(args.device)
    parser = (load_parser(args.initial).requires_grad_() if args.initial else initialize_parser()).to(device)
    words = parser.word_embedding
    corpus = ParserCorpus(words.tokenizer, words.entries, None if args.all_lines else False)

    def move_to_device(batch: ParserBatch, _: int) -> ParserBatch:
        return ParserBatch(np.asarray(batch[0]), *(tensor.to(device) for tensor in batch[1:]))

    args.directory.mkdir(parents=True, exist_ok=True)
    sample_batch = partial(sample_parser_batch, corpus, args.batch, args.seed)
    run_training_loop(
        ParserObjective(
            parser, Runtime.resolve(device, "fp32" if device.type == "cpu" else "auto").to_training_runtime()
        ),
        partial(iterate_with_echoing, sample_batch, move_to_device, echo_factor=1, workers=args.workers),
        TrainingConfig(args.learning_rate, args.steps, seed=args.seed, warmup_steps=100, cooldown_fraction=0.7),
        args.directory / "parser.checkpoint",
    )
    save_parser(parser, args.directory / "parser")


if __name__ == "__main__":
    main()
