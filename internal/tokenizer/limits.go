package tokenizer

import "time"

// The limits of docs/tokenizers.md.
const (
	maxFileSize = 128 << 20
	// maxSettingsSize is for every file but tokenizer.json, the vocabulary and the merges, and for the list of added tokens.
	maxSettingsSize = 16 << 20
	// maxStageSize is for the JSON of each of the normalizer, pre-tokenizer, post-processor and decoder.
	maxStageSize = 1 << 20
	maxSteps     = 32
	maxTokens    = 1 << 21
	maxMerges    = 1 << 22

	maxAddedLength = 1024
	maxAddedTotal  = 2 << 20
	maxWordPiece   = 1000
	maxTemplate    = 1024

	maxDecoderPattern = 256
	maxPatternLength  = 16 << 10
	maxPatternRanges  = 100_000
	// Regular expressions get patternTime for a text, and patternTimePerByte more for each of its bytes.
	patternTime        = 10 * time.Second
	patternTimePerByte = 10 * time.Microsecond

	maxTextSize = 256 << 20
	// A text may grow by maxGrowth times its size, and growthAllowance. NFKD makes one ligature 11 times as long.
	maxGrowth       = 32
	growthAllowance = 4096
)
