package config

import (
	"fmt"
	"unicode"
	"unicode/utf8"

	"github.com/hashicorp/hcl/v2"
	"github.com/hashicorp/hcl/v2/hclsyntax"
)

// HCL's lexer takes a hundred bytes for each token, and its parser follows brackets
// and operators by recursion. These limits are checked before either gets the text.
const (
	mostWords     = 1_000_000
	maxNesting    = 64
	mostOperators = 256
	longestNumber = 400
	// mostPieces bounds the lines and ${...} of one text, which take quadratic time to join.
	mostPieces = 10_000
)

// parse reads one file. What is wrong with it is reported, and left out.
func (d *decoder) parse(name string, text []byte) *hclsyntax.Body {
	if !d.canParse(name, text) {
		return &hclsyntax.Body{}
	}
	file, diagnostics := hclsyntax.ParseConfig(text, name, hcl.InitialPos)
	d.diagnose(diagnostics)
	d.incomplete = d.incomplete || diagnostics.HasErrors()
	body := file.Body.(*hclsyntax.Body)
	d.meter(body)
	return body
}

func (d *decoder) canParse(name string, text []byte) bool {
	start := hcl.Range{Filename: name, Start: hcl.InitialPos, End: hcl.InitialPos}
	if d.words += countWords(text); d.words > mostWords {
		d.giveUp(start, "The config is too large", "Its files may have a million words and signs in all. Use for_each for routes that are alike, and file() for data.")
	}
	if !d.spend(len(text), start) {
		return false
	}
	tokens, _ := hclsyntax.LexConfig(text, name, hcl.InitialPos) // the parser reports these
	open := nesting{{}}
	for _, token := range tokens {
		if token.Type == hclsyntax.TokenQuotedLit {
			d.spellings.value(string(token.Bytes))
		}
		summary, suggestion := tokenFault(token)
		if summary == "" {
			summary, suggestion = open.follow(token.Type)
		}
		if summary != "" {
			d.problem(token.Range, summary, suggestion)
			d.incomplete = true
			return false
		}
	}
	return true
}

// countWords is at least half the number of tokens. It counts inside comments and quotes too.
func countWords(text []byte) (count int) {
	inWord := false
	for _, r := range string(text) {
		isLetter := r == '_' || unicode.IsLetter(r) || unicode.IsDigit(r)
		if r != ' ' && (!isLetter || !inWord) {
			count++
		}
		inWord = isLetter
	}
	return count
}

// tokenFault names what HCL would only call an invalid character.
func tokenFault(token hclsyntax.Token) (summary, suggestion string) {
	r, _ := utf8.DecodeRune(token.Bytes)
	switch {
	case token.Type == hclsyntax.TokenNumberLit && len(token.Bytes) > longestNumber:
		return "A number that is too long", "Put it in double quotes."
	case token.Type == hclsyntax.TokenBadUTF8, token.Type == hclsyntax.TokenInvalid && r == 0:
		return "The file is not UTF-8 text", "Save it as UTF-8."
	case token.Type != hclsyntax.TokenInvalid:
	case r == '“' || r == '”' || r == '„' || r == '‘' || r == '’':
		return "Curly quotes", `Word processors and wikis put them in. Replace each with a straight ".`
	case isUnseen(r) || unicode.IsSpace(r):
		return fmt.Sprintf("A non-breaking space or other character that cannot be seen (%U)", r),
			"It comes with text from a web page, or where files were joined. Replace each with a plain space."
	}
	return "", ""
}

// nesting has the top level, and then each bracket that is open.
type nesting []struct {
	closer hclsyntax.TokenType
	// operators counts those of the expression that is being read in this bracket.
	operators int
	// pieces counts those of its latest text.
	pieces int
}

var closers = map[hclsyntax.TokenType]hclsyntax.TokenType{
	hclsyntax.TokenOBrace: hclsyntax.TokenCBrace, hclsyntax.TokenOBrack: hclsyntax.TokenCBrack, hclsyntax.TokenOParen: hclsyntax.TokenCParen,
	hclsyntax.TokenTemplateInterp: hclsyntax.TokenTemplateSeqEnd, hclsyntax.TokenTemplateControl: hclsyntax.TokenTemplateSeqEnd,
}

func (n *nesting) follow(token hclsyntax.TokenType) (summary, suggestion string) {
	inner := &(*n)[len(*n)-1]
	switch token {
	case hclsyntax.TokenOQuote, hclsyntax.TokenOHeredoc:
		inner.pieces = 0
	case hclsyntax.TokenQuotedLit, hclsyntax.TokenStringLit, hclsyntax.TokenTemplateInterp:
		if inner.pieces++; inner.pieces > mostPieces {
			return "A text that is too long", fmt.Sprintf("It may have %d lines, $ and %% in all. Read it with file().", mostPieces)
		}
	case inner.closer:
		*n = (*n)[:len(*n)-1]
	case hclsyntax.TokenComma, hclsyntax.TokenEqual:
		inner.operators = 0
	case hclsyntax.TokenQuestion, hclsyntax.TokenBang, hclsyntax.TokenAnd, hclsyntax.TokenOr, hclsyntax.TokenOBrack, hclsyntax.TokenTemplateControl,
		hclsyntax.TokenPlus, hclsyntax.TokenMinus, hclsyntax.TokenStar, hclsyntax.TokenSlash, hclsyntax.TokenPercent,
		hclsyntax.TokenEqualOp, hclsyntax.TokenNotEqual, hclsyntax.TokenLessThan, hclsyntax.TokenLessThanEq, hclsyntax.TokenGreaterThan, hclsyntax.TokenGreaterThanEq:
		if inner.operators++; inner.operators > mostOperators {
			return "An expression that is too long", fmt.Sprintf("It may have %d operators in a row.", mostOperators)
		}
	}
	if closer, opens := closers[token]; opens {
		if len(*n) > maxNesting {
			return "Too deeply nested", fmt.Sprintf("Brackets may nest %d deep. Look for ones that are not closed.", maxNesting)
		}
		*n = append(*n, nesting{{closer: closer}}...)
	}
	return "", ""
}
