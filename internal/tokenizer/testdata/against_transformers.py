"""Writes tokenizers of many styles into subfolders of argv[1], each with what transformers makes of some texts in want.json.

argv[2] is the number of random texts, or 0 for characters.jsonl instead.
Any further arguments are folders of real tokenizers, which are copied and tried too.
"""

import json
import random
import shutil
import sys
from pathlib import Path

import transformers
from tokenizers import AddedToken, Regex, Tokenizer, decoders, models, normalizers, pre_tokenizers, processors, trainers

transformers.logging.set_verbosity_error()
N, P, D = normalizers, pre_tokenizers, decoders
OUT, COUNT = Path(sys.argv[1]), int(sys.argv[2])
draw = random.Random(19)

FRAGMENTS = [
    *"the of and quick brown Fox HARBOUR wonderful do not don't I'LL we've 'ſ 's 'S 're 'M 'd n't x**2 $1,999.50 12345678 ٣٤٥ Ⅷ ½".split(),
    *"Ça très señor naïve İstanbul ΟΔΟΣ Straße ǅ Привет 東京は晴れ カタカナ 한국어 ﬁ ﷺ Å 🙂 👩‍👩‍👧 हिन्दी ไทย ▁ ## ... !? _ - / '".split(),
    *"<s> </s> <unk> <mask> [CLS] [MASK] [mask] <|endoftext|> <|im_end|> <left> <right> <word> <both> <BOTH> Café <new> <role>".split(),
    *[" "] * 25, "  ", "   ", "\n", "\n\n", "\r\n", " \n ", "\t", "\xa0", "\u3000", "\x85", "\x00", "\x1c", "\ufffd", "\u200b", "\xad",
    "\u0301", "\u0323\u0302", "\u0344", "\u1100\u1161\u11a8", "\u0b47\u0b3e", "a" * 101, "e" + "\u0301\u0323" * 20,
]
LLAMA3 = r"(?i:'s|'t|'re|'ve|'m|'ll|'d)|[^\r\n\p{L}\p{N}]?\p{L}+|\p{N}{1,3}| ?[^\s\p{L}\p{N}]+[\r\n]*|\s*[\r\n]+|\s+(?!\S)|\s+"
REGEXES = [
    r"[^\r\n\p{L}\p{N}]?[\p{Lu}\p{Lt}\p{Lm}\p{Lo}\p{M}]*[\p{Ll}\p{Lm}\p{Lo}\p{M}]+(?i:'s|'t)?| ?[^\s\p{L}\p{N}]+[\r\n/]*|\s+$",
    r"'(?i:[sdmt]|ll|ve|re)|[^\r\n\p{L}\p{N}]?+\p{L}++|\d{1,3}(?=(?:\d{3})*\D)",
    r"\w+|[^\w\s]+", r"^.|.$|\A..|..\z|.\Z", r"\s*", r"^", r"[一-龥\x{3040}-\u30ff]+|[!-/:-@\[-`]|\p{Han}|\P{^Hangul}{,2}?o",
    r"(?<=e)\W|(?<!t)h|(?>a|an)d|[\p{C}\p{S}-]",
]
TOKENS = [
    AddedToken("<left>", lstrip=True, normalized=False), AddedToken("<right>", rstrip=True, special=True),
    AddedToken("<word>", single_word=True), AddedToken("<both>", lstrip=True, rstrip=True), AddedToken("Café"), AddedToken("<"),
    AddedToken("do not", single_word=True, normalized=False),
]
SPECIAL = ["<unk>", "<s>", "</s>", "<pad>", "<mask>", "<|endoftext|>"]
BERT_SPECIAL = ["[PAD]", "[UNK]", "[CLS]", "[SEP]", "[MASK]"]


def character():
    code = draw.randrange(draw.choice([0x80, 0x800, 0x3400, 0x10000, 0x20000, 0x110000]))
    return "?" if 0xD800 <= code < 0xE000 else chr(code)


def text(strange=0.1):
    return "".join(character() if draw.random() < strange else draw.choice(FRAGMENTS) for _ in range(draw.randrange(1, 24)))


CORPUS = [text(0) for _ in range(400)]
TEXTS = ["", *FRAGMENTS, *(text(draw.choice([0, 0.1, 0.7])) for _ in range(COUNT))]


def trained(pre_tokenizer, size, special, alphabet=()):
    tokenizer = Tokenizer(models.BPE())
    tokenizer.pre_tokenizer = pre_tokenizer
    options = {"vocab_size": size, "special_tokens": special, "initial_alphabet": list(alphabet), "show_progress": False}
    tokenizer.train_from_iterator(CORPUS, trainers.BpeTrainer(**options))
    model = json.loads(tokenizer.to_str())["model"]
    return model["vocab"], [tuple(merge) for merge in model["merges"]]


# These merges cross every boundary, so that a split in the wrong place shows in the ids.
BYTES = trained(P.ByteLevel(False, use_regex=False), 3000, SPECIAL, P.ByteLevel.alphabet())
PIECES = trained(P.Metaspace(split=False), 1500, SPECIAL + [f"<0x{b:02X}>" for b in range(0xF1)])
PLAIN = [token for token in PIECES[0] if token not in SPECIAL and token.strip() == token and "\n" not in token]
WORDS = {token: i for i, token in enumerate(dict.fromkeys(BERT_SPECIAL + PLAIN + ["##" + token for token in PLAIN]))}


def make(model, tokens=TOKENS, **stages):
    tokenizer = Tokenizer(model)
    for stage, value in stages.items():
        setattr(tokenizer, stage, value)
    tokenizer.add_tokens(tokens)
    return tokenizer


def byte_level(*splits, ignore_merges=False, **stages):
    stages = {"pre_tokenizer": P.Sequence([*splits, P.ByteLevel(False, use_regex=not splits)]), "decoder": D.ByteLevel()} | stages
    return make(models.BPE(*BYTES, ignore_merges=ignore_merges), **stages)


def fallback(**stages):
    decoder = D.Sequence([D.Replace("▁", " "), D.ByteFallback(), D.Fuse(), D.Strip(" ", 1, 0)])
    model = models.BPE(*PIECES, unk_token="<unk>", fuse_unk=True, byte_fallback=True)
    return make(model, **{"decoder": decoder, "post_processor": TEMPLATE} | stages)


def word_piece(**stages):
    defaults = {
        "normalizer": N.BertNormalizer(), "pre_tokenizer": P.BertPreTokenizer(), "decoder": D.WordPiece(),
        "post_processor": processors.BertProcessing(("[SEP]", 3), ("[CLS]", 2)),
    }
    return make(models.WordPiece(WORDS, unk_token="[UNK]"), **defaults | stages)


def save(name, tokenizer, model_type="llama", files=None, **config):
    folder = OUT / name
    folder.mkdir()
    if isinstance(tokenizer, Tokenizer):
        tokenizer.save(str(folder / "tokenizer.json"))
    else:
        tokenizer.save(str(folder))
    for file, value in ({"config.json": {"model_type": model_type}, "tokenizer_config.json": config} | (files or {})).items():
        (folder / file).write_text(json.dumps(value))


TEMPLATE = processors.TemplateProcessing("<s> $A", "<s> $A </s> <s>:1 $B:1", [("<s>", 1), ("</s>", 2)])
AS_WRITTEN = {"tokenizer_class": "PreTrainedTokenizerFast", "eos_token": "</s>"}
OLD_LLAMA = N.Sequence([N.Prepend("▁"), N.Replace(" ", "▁")])
DECODER = {"9000": {"content": "<new>", "special": False}, "4": {"content": "<mask>", "lstrip": True, "special": True}}


def save_classes():
    for model_type in ["gpt2", "roberta", "qwen2"]:
        save(model_type, byte_level(), model_type)
        save(f"{model_type}_prefix", byte_level(), model_type, add_prefix_space=True, add_bos_token=True, added_tokens_decoder=DECODER)
        save(f"{model_type}_bare", models.BPE(*BYTES), model_type, add_bos_token=True, add_eos_token=True, files={
            "added_tokens.json": {"<new>": 3001, "Café": 3000},
            "special_tokens_map.json": {"mask_token": {"content": "<mask>", "lstrip": True}, "additional_special_tokens": ["<word>"]},
        })
    save("smollm2", byte_level(P.Digits(True)), tokenizer_class="GPT2Tokenizer", eos_token="<|im_end|>", role_token="<role>")
    save("qwen2_over_stated", byte_level(), "qwen2", tokenizer_class="GPT2Tokenizer", added_tokens_decoder=DECODER, mask_token="<mask>")
    save("qwen3", byte_level(), "qwen3", tokenizer_class="Qwen2TokenizerFast", unk_token=None, split_special_tokens=True)
    save("gpt2_with_template", byte_level(post_processor=TEMPLATE), "gpt2", extra_special_tokens={"role_token": "<role>"})
    save("llama_on_bytes", byte_level(), tokenizer_class="LlamaTokenizerFast")
    for i, config in enumerate([{}, {"legacy": True}, {"add_prefix_space": False, "add_bos_token": False, "add_eos_token": True}]):
        save(f"llama2_{i}", fallback(normalizer=OLD_LLAMA), tokenizer_class="LlamaTokenizer", **config)
    for i, config in enumerate([
        {}, {"do_lower_case": False}, {"strip_accents": False, "tokenize_chinese_chars": False, "truncation_side": "left"},
        {"do_lower_case": False, "strip_accents": True, "clean_up_tokenization_spaces": True, "additional_special_tokens": ["<new>"]},
    ]):
        save(f"bert_{i}", word_piece(), "bert", **config)
        save(f"distilbert_bare_{i}", models.WordPiece(WORDS), "distilbert", **config)


def save_as_written():
    def add(name, tokenizer, **config):
        save(name, tokenizer, **AS_WRITTEN | config)

    post = processors.Sequence([processors.ByteLevel(), TEMPLATE])
    add("llama3", byte_level(P.Split(Regex(LLAMA3), "isolated"), ignore_merges=True, post_processor=post), added_tokens_decoder=DECODER)
    add("mistral", fallback(pre_tokenizer=P.Metaspace(prepend_scheme="first", split=False)))
    add("old_llama", fallback(normalizer=OLD_LLAMA))
    add("stripped_first", fallback(normalizer=N.Strip(), pre_tokenizer=P.Metaspace(prepend_scheme="first"), decoder=D.Metaspace()))
    add("unknown", make(models.BPE(*PIECES, unk_token="<unk>"), pre_tokenizer=P.Whitespace()))
    add("falcon", byte_level(pre_tokenizer=P.Sequence([P.Punctuation("contiguous"), P.ByteLevel(True), P.Digits(False)])))
    delimited = P.Sequence([P.WhitespaceSplit(), P.CharDelimiterSplit("e")])
    add("word_piece", word_piece(pre_tokenizer=delimited, decoder=D.WordPiece("##", False)))
    stored = byte_level(post_processor=processors.RobertaProcessing(("</s>", 2), ("<s>", 1)))
    stored.enable_truncation(5, direction="left")
    stored.enable_padding(length=30, pad_token="<pad>", pad_id=3)
    add("stored_truncation", stored)
    for i, normalizer in enumerate([
        N.NFC(), N.NFD(), N.NFKC(), N.Sequence([N.NFKD(), N.StripAccents(), N.Lowercase()]), N.Replace(Regex(r" {2,}|\d+"), "_"),
    ]):
        add(f"normalizer_{i}", byte_level(normalizer=normalizer))
    for i, regex in enumerate(REGEXES):
        add(f"regex_{i}", byte_level(P.Split(Regex(regex), "isolated")))
    for behavior in ["removed", "contiguous", "merged_with_previous", "merged_with_next"]:
        add(f"split_{behavior}", byte_level(P.Split(Regex(r"\s|e*"), behavior)))
        add(f"split_{behavior}_inverted", byte_level(P.Split(" ", behavior, invert=True)))


def record(folder):
    tokenizer = transformers.AutoTokenizer.from_pretrained(folder)
    cases = []
    for each, ids in zip(TEXTS, tokenizer(TEXTS).input_ids, strict=True):
        pair, length = draw.choice(["", draw.choice(TEXTS)]), draw.randrange(6, 40)
        cut = tokenizer(each, pair or None, truncation=True, max_length=length, return_token_type_ids=True)
        noise = [draw.randrange(draw.choice([300, len(tokenizer)])) for _ in range(3)] + ids[draw.randrange(3):]
        cases.append({
            "text": each, "ids": ids, "pair": pair, "length": length, "cut": cut.input_ids, "types": cut.token_type_ids,
            "noise": noise, "decoded": tokenizer.decode(noise, skip_special_tokens=True),
        })
    want = {"cases": cases, "size": len(tokenizer), "special": tokenizer.special_tokens_map}
    (folder / "want.json").write_text(json.dumps(want))


def record_every_character():
    """Each step alone, on every code point. Its output is the text, or the words with U+FFFF between them."""
    characters = [chr(code) for code in range(0x110000) if not 0xD800 <= code < 0xE000 and code != 0xFFFF]
    # Most of the upper planes is unassigned or private, and a sample of that is enough for context.
    plain = "".join(characters)
    used = [c for c in characters if c < "\U00020000" or "\U0002f800" <= c < "\U0002fb00" or "\U000e0000" <= c < "\U000e0200"]
    marks = "".join(f"a{c}\u0323{c}" for c in used) + N.NFD().normalize_str("".join(used))
    cases = [(step, plain, step.normalize_str(plain)) for step in [N.BertNormalizer(), N.Lowercase(), N.StripAccents()]]
    cases += [(step, marks, step.normalize_str(marks)) for step in [N.NFC(), N.NFKC(), N.NFD(), N.NFKD()]]
    splitters = [P.BertPreTokenizer(), P.Whitespace(), P.Digits(), P.ByteLevel(False), P.Split(Regex(LLAMA3), "isolated")]
    splitters += [P.Split(Regex(regex), "isolated") for regex in [r"\p{Lu}+|\p{M}+|\p{P}+|\p{S}+|\p{Cf}+|\p{Cn}+|\w+"]]
    cases += [(step, plain, "\uffff".join(word for word, _ in step.pre_tokenize_str(plain))) for step in splitters]
    with (OUT / "characters.jsonl").open("w", encoding="utf-8") as file:
        for step, given, want in cases:
            stage = "normalizer" if isinstance(step, N.Normalizer) else "pre_tokenizer"
            file.write(json.dumps({stage: json.loads(step.__getstate__()), "text": given, "want": want}, ensure_ascii=False) + "\n")


if COUNT == 0:
    record_every_character()
else:
    save_classes()
    save_as_written()
    for real in map(Path, sys.argv[3:]):
        shutil.copytree(real, OUT / real.name, ignore=shutil.ignore_patterns("*.safetensors"))
    for folder in sorted(OUT.iterdir()):
        record(folder)
