package selector_test

import (
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"strings"
	"testing"
	"unicode/utf8"

	"github.com/wasmrouter/wasmrouter/message"
	"github.com/wasmrouter/wasmrouter/selector"
)

func mustParse(t testing.TB, text string) *selector.Selector {
	t.Helper()
	parsed, err := selector.Parse(text)
	if err != nil {
		t.Fatalf("%.80s: %v", text, err)
	}
	return parsed
}

func mustMessage(t testing.TB, form string) *message.Message {
	t.Helper()
	var m message.Message
	if err := json.Unmarshal([]byte(form), &m); err != nil {
		t.Fatal(err)
	}
	return &m
}

// Each selector is true, false or unknown of its message.
var truthTables = []struct {
	name, message    string
	yes, no, unknown []string
}{{
	name: "logic", message: `{"properties":{"t":true,"f":false,"s":"true","nothing":null}}`,
	yes: []string{"t OR x", "x OR t", "t OR f AND f", "NOT f AND t", "NOT NOT t", "NOT s = 'a'", "(1 < 2) = t", "t <> f",
		"x IS NULL", "nothing IS NULL", "s is not null", "TRUE", "\tt\r\n\fand t"},
	no:      []string{"f AND x", "x AND f", "s", "s = TRUE", "t = 1", "t > f", "t >= t", "FALSE"},
	unknown: []string{"x", "t AND x", "f OR x", "x = x", "x <> 1", "(x > 1) = t", "x IN ('a')", "x NOT LIKE 'a'", "x + 1 > 0"},
}, {
	name: "unlike types", message: `{"properties":{"n":5,"s":"5","b":{"bytes":"NQ=="},"y":{"symbol":"5"}}}`,
	yes: []string{"n NOT IN ('5')", "n NOT LIKE '5'", "b IS NOT NULL", "y = s", "y LIKE '_'", "s = 'a' OR s = '5' OR n = 'b'"},
	no: []string{"s = 5", "s <> 5", "n <> '5'", "s > 1", "s >= s", "n IN ('5', '')", "n LIKE '%'", "b = '5'", "b = b",
		"s BETWEEN 1 AND 9", "s NOT BETWEEN 1 AND 2", "n = '5' OR s = 'a'", "s = 'a' OR n = 1 OR s = 'b'"},
	unknown: []string{"s + 1 = 6", "-s = -5", "+s = 5", "x = 'a' OR x = 'b'"},
}, {
	name: "between", message: `{"properties":{"n":5}}`,
	yes:     []string{"n BETWEEN 5 AND 5", "n NOT BETWEEN 9 AND 1", "n NOT BETWEEN 6 AND x", "n BETWEEN 1 AND 2 + 3 AND n = 5"},
	no:      []string{"n BETWEEN 9 AND 1", "n BETWEEN x AND 4"},
	unknown: []string{"n BETWEEN 1 AND x", "x NOT BETWEEN 1 AND 2"},
}, {
	name: "literals", message: `{"properties":{"s":"it's","a-b":1,"q\"":2,"größe":3,"$_1":4,"ſ":5,"iſ":6}}`,
	yes: []string{"s = 'it''s'", "'' = ''", "0x1F = 31", "0XfL = 15", "017 = 15", "0b101 = 5", "1_000 = 1000", "7. = 7", ".5 = 0.5",
		"7E3 = 7000", "-57.9e+2 = -5790", "09.5 = 9.5", "2d = 2", "1.5F = 1.5", "0x1.8p1 = 3", "0xE+1 = 15", "+6 = 6", "1--1 = 2",
		"0xFFFFFFFF = 4294967295", "0xFFFFFFFFFFFFFFFFL = -1", "-9223372036854775808 < 0", "0e9 = 0",
		`"a-b" = 1`, `1 + "q""" = 3`, "größe = 3", "$_1 = 4", "iſ = 6"},
	no: []string{"0.1f = 0.1", "s = 'IT''S'", "1 = 'a'"},
}, {
	name: "promotion",
	message: `{"properties":{"i":{"int":2147483647},"l":2147483647,"b":{"byte":-128},"f":{"float":0.1},"big":9007199254740993,
		"nan":{"double":"NaN"},"ub":{"ubyte":255},"ui":{"uint":4294967295},"ul":{"ulong":18446744073709551615},"at":{"timestamp":7}}}`,
	yes: []string{"i + 1 = -2147483648", "i + 1L = 2147483648", "l + 1 = 2147483648", "-b = 128", "-2147483648 / -1 < 0",
		"9223372036854775807 + 1 < 0", "-9223372036854775808 / -1 < 0", "7 / 2 = 3", "-7 / 2 = -3", "7 / 2.0 = 3.5",
		"8 / 2 / 2 = 2", "1 + 2 * 3 - 4 = 3", "f = 0.1f", "f > 0.1", "16777217 = 16777216f", "16777216f + 1 = 16777216.0",
		"big > 9007199254740992", "big = 9007199254740992.0", "1 / 0.0 > 1e308", "1 / -(0.0) < 0", "0.0 = -0.0", "nan <> nan",
		"ub + 1 = 256", "ui + 1 = 4294967296", "ul > 9223372036854775807", "-1 < ul", "ul = ul", "ul / 2 > 9e18", "at = 7"},
	no:      []string{"f = 0.1", "big = 9007199254740992", "nan = nan", "nan < 1", "nan >= 1", "ul = -1"},
	unknown: []string{"1 / 0 = 0", "l / (l - l) > 0"},
}, {
	name: "untyped",
	message: `{"properties":{"n":{"untyped":"007"},"m":{"untyped":"10"},"d":{"untyped":"0.1"},"e":{"untyped":"-1E3"},
		"t":{"untyped":"True"},"f":{"untyped":"false"},"w":{"untyped":"1e"},"empty":{"untyped":""},"hex":{"untyped":"0x10"},
		"big":{"untyped":"9007199254740993"},"least":{"untyped":"-9223372036854775808"},"vast":{"untyped":"100000000000000000000"}}}`,
	yes: []string{"n = 7", "7.0 = n", "n = '007'", "n LIKE '0%'", "n IN ('007')", "n / 2 = 3", "-n = -7", "n + m = 17", "n < m", "n <> m",
		"m * 2147483647 > 0", "d = 0.1", "d = 0.1f", "d > 0", "e = -1000", "t", "t = TRUE", "f = FALSE", "n BETWEEN d AND m",
		"big > 9007199254740992", "least + 1 = -9223372036854775807", "vast = 1e20"},
	no:      []string{"n = '7'", "f", "n", "w > 0", "w <> 0", "w >= w", "empty = 0", "hex = 16", "t = 1", "n <> TRUE"},
	unknown: []string{"w + 1 > 0"},
}, {
	name: "like", message: `{"properties":{"s":"a_%!\n東😀","r":"aab"}}`,
	yes: []string{"s LIKE '_______'", "s LIKE 'a%😀'", "s LIKE 'a!_!%!!%' ESCAPE '!'", "s LIKE 'a東_%' ESCAPE '東'",
		"s LIKE '%!\n%' ESCAPE '!'", "r LIKE '%a_'", "r LIKE '%ab%'"},
	no: []string{"s LIKE '________'", "s LIKE 'A%'", "r LIKE 'a!_b' ESCAPE '!'", "r LIKE 'aa%ab'", "r LIKE 'a.b'", "r LIKE ''"},
}, {
	name: "headers",
	message: `{"id":"i","correlation_id":"c","type":"t","unit":"u","group_seq":2,"user_id":"me","priority":0,"persistent":false,
		"timestamp":10,"expiration":20,"delivery_time":30,"redeliveries":2,"properties":{"JMSType":"other"}}`,
	yes: []string{"JMSMessageID = 'i'", "JMSCorrelationID = 'c'", "JMSType = 't'", "JMSXGroupID = 'u'", "JMSXGroupSeq = 2",
		"JMSXUserID = 'me'", "JMSPriority = 0", "JMSDeliveryMode = 'NON_PERSISTENT'", "JMSTimestamp = 10", "JMSExpiration = 20",
		"JMSDeliveryTime = 30", "JMSRedelivered", "JMSXDeliveryCount = 3", "jmstype IS NULL"},
}, {
	name: "unset headers", message: `{"properties":{"JMSXUserID":"me"}}`,
	yes: []string{"JMSPriority = 4", "JMSDeliveryMode = 'PERSISTENT'", "JMSTimestamp = 0", "JMSExpiration = 0", "NOT JMSRedelivered",
		"JMSXDeliveryCount = 1", "JMSXUserID = 'me'"},
	unknown: []string{"JMSMessageID = ''", "JMSType <> 'a'", "JMSXGroupID LIKE '%'", "JMSXGroupSeq = 0"},
}}

func TestTruth(t *testing.T) {
	for _, table := range truthTables {
		t.Run(table.name, func(t *testing.T) {
			m := mustMessage(t, table.message)
			for want, texts := range map[[2]bool][]string{{true, false}: table.yes, {false, true}: table.no, {}: table.unknown} {
				for _, text := range texts {
					plain, negated := mustParse(t, text), mustParse(t, "NOT ("+text+")")
					if got := [2]bool{plain.Matches(m), negated.Matches(m)}; got != want {
						t.Errorf("%s and its negation are %v, want %v", text, got, want)
					}
					if count := testing.AllocsPerRun(20, func() { plain.Matches(m) }); count != 0 {
						t.Errorf("%s allocates %v times", text, count)
					}
				}
			}
		})
	}
}

func TestEmptySelectorMatchesAll(t *testing.T) {
	for _, text := range []string{"", " \n"} {
		if parsed := mustParse(t, text); !parsed.Matches(&message.Message{}) || parsed.String() != text {
			t.Errorf("%q does not match, or became %q", text, parsed)
		}
	}
}

// mistakes has a § before the character at fault.
var mistakes = map[string]string{
	"a §== 1": "write =", "a §!= 1": "write <>", "a §&& b": "write AND", "a §|| b": "write OR", "§!a": "write NOT",
	`a = §"EU"`: "single quotes", `a IN (§"EU")`: "single quotes", `a LIKE §"E%"`: "single quotes", `a BETWEEN 1 AND §"b"`: "on the left",
	"東京 = §‘EU’": "straight", "a = §'EU": "never closed", "a = §'it''": "never closed", "§(a > 1": "never closed",
	"a > 1§)": "closes nothing", "a >§  ": "found the end", "§AND a": "found AND", "a §b": "an operator", "1 < a §< 3": "AND, OR",
	"§a + 1": "not a condition", "a OR §'b'": "not a condition", "NOT §1": "not a condition", "a > §'b'": "only on numbers",
	"§TRUE + 1 = 2": "only on numbers", "§(a > 1) > 2": "only on numbers", "a BETWEEN §'a' AND 'b'": "only on numbers",
	"a = §NULL": "IS NULL", "a IS §1": "expected NULL", "a NOT §NULL": "after NOT", "a BETWEEN 1 §OR 2": "upper bound",
	"a IN (§)": "a string", "a IN (§1)": "only strings", "a IN ('a',§)": "a string", "a IN §'a'": "parentheses", "a IN §['a']": "parentheses",
	"a LIKE §b": "a pattern", "a LIKE 'a' ESCAPE §''": "one character", "§'a' LIKE 'a'": "needs the name", "§a + 1 IS NULL": "needs the name",
	"§content-type = 'json'": "double quotes", "§order-id IN ('a')": "double quotes", "order§.id = 1": "double quotes",
	"a = §09": "octal", "a = §10kg": "not a number", "a = §1e": "not a number", "a = §0x": "not a number", "a = §1_": "not a number",
	"a = §1.5L": "not a number", "a = §9223372036854775808": "range of a long", "a = §1e309": "range of a double",
	"a = §1e-999": "range of a double", "a = §1e39f": "range of a float", "upper§(a) = 'A'": "no functions",
	"a§\u00a0= 1": `\u00a0`, "a = '§\xff'": "UTF-8", "§#": "unexpected character",
}

func TestSyntaxErrors(t *testing.T) {
	for marked, reason := range mistakes {
		before, after, _ := strings.Cut(marked, "§")
		_, err := selector.Parse(before + after)
		fault, ok := errors.AsType[*selector.SyntaxError](err)
		if !ok || fault.Offset != len(before) || fault.Column != utf8.RuneCountInString(before)+1 || !strings.Contains(fault.Reason, reason) {
			t.Errorf("%s: got %v, want %q at the mark", marked, err, reason)
		}
	}
}

func TestLimits(t *testing.T) {
	deepest := strings.Repeat("(", selector.MaxDepth) + "a" + strings.Repeat(")", selector.MaxDepth)
	mustParse(t, deepest)
	search := strings.Repeat("a_", selector.MaxSearch/2)
	mustParse(t, "s LIKE '"+search+"a%"+search+"%"+strings.Repeat("a", 100_000)+"%"+search+"a'")
	for text, reason := range map[string]string{
		"s LIKE '%" + search + "a%'":                "between two %",
		"(" + deepest + ")":                         "nests more than",
		strings.Repeat("NOT ", 100_000) + "a":       "nests more than",
		strings.Repeat("-", 100_000) + "a = 1":      "nests more than",
		strings.Repeat("a", selector.MaxLength+1):   "at most",
		strings.Repeat("a OR ", selector.MaxLength): "at most",
	} {
		if _, err := selector.Parse(text); err == nil || !strings.Contains(err.Error(), reason) {
			t.Errorf("%.20s...: got %v, want %q", text, err, reason)
		}
	}
}

// repeated joins count copies of format, each with its number.
func repeated(format, separator string, count int) string {
	terms := make([]string, count)
	for i := range terms {
		terms[i] = fmt.Sprintf(format, i)
	}
	return strings.Join(terms, separator)
}

func TestLongFlatSelectors(t *testing.T) {
	last, beyond := mustMessage(t, `{"properties":{"n":19999,"s":"19999"}}`), mustMessage(t, `{"properties":{"n":20000,"s":"20000"}}`)
	for _, m := range []*message.Message{last, beyond} {
		for i := range 100_000 {
			m.Properties = append(m.Properties, message.Property{Name: fmt.Sprint("p", i)})
		}
		slices.Reverse(m.Properties)
	}
	for _, text := range []string{
		repeated("(s = '%d')", " OR ", 20_000),
		repeated("n = %d", " OR ", 20_000),
		"NOT (" + repeated("n <> %d", " AND ", 20_000) + ")",
		"s IN (" + repeated("'%d'", ",", 20_000) + ")",
		repeated("%d", " + ", 20_000) + " = n * 10000",
	} {
		if parsed := mustParse(t, text); !parsed.Matches(last) || parsed.Matches(beyond) {
			t.Errorf("%.40s... gives the wrong answer", text)
		}
	}
}

func FuzzParse(f *testing.F) {
	var messages []*message.Message
	for _, table := range truthTables {
		messages = append(messages, mustMessage(f, table.message))
		for _, text := range table.yes {
			f.Add(text)
		}
	}
	for marked := range mistakes {
		f.Add(strings.Replace(marked, "§", "", 1))
	}
	f.Fuzz(func(t *testing.T, text string) {
		parsed, err := selector.Parse(text)
		if fault, bad := errors.AsType[*selector.SyntaxError](err); bad {
			if before, _ := fault.Around(len(text)); fault.Reason == "" || !strings.HasSuffix(text[:fault.Offset], before) {
				t.Fatalf("unusable error %#v", fault)
			}
			return
		}
		if strings.TrimSpace(text) == "" || len(text) >= selector.MaxDepth-3 {
			return
		}
		negated, twice := mustParse(t, "NOT ("+text+")"), mustParse(t, "NOT NOT ("+text+")")
		for _, m := range messages {
			if matches := parsed.Matches(m); matches && negated.Matches(m) || matches != twice.Matches(m) {
				t.Fatal("the selector contradicts its negations")
			}
		}
	})
}

func BenchmarkMatches(b *testing.B) {
	m := mustMessage(b, `{"priority":7,"properties":{"region":"UK","qty":120,"price":1.5,"text":{"untyped":"120"},"sku":"tea-green-0042"}}`)
	m.Properties.Set("long", message.StringValue(strings.Repeat("a", 4<<10)))
	for n := range 201 {
		m.Properties.Set(fmt.Sprint("p", n), message.LongValue(1))
	}
	for _, c := range [][2]string{
		{"Equal", "region = 'UK'"},
		{"Typical", "region IN ('EU', 'UK') AND qty * price > 100 AND JMSPriority >= 7"},
		{"Untyped", "text > 100"},
		{"Like", "sku LIKE 'tea%green-__4%'"},
		{"StringChain1000", repeated("region = 'r%d'", " OR ", 1000)},
		{"In10000", "region IN (" + repeated("'r%d'", ", ", 10_000) + ")"},
		{"Like1000Segments", "long LIKE '" + strings.Repeat("%a_a", 1000) + "%b%'"},
		{"LikeWorst100", "long LIKE '%" + strings.Repeat("a_", 50) + "b%'"},
		{"Each200Properties", repeated("p%d = 1", " AND ", 200)},
		{"NumberChain1000", repeated("qty = -%d", " OR ", 1000)},
	} {
		b.Run(c[0], func(b *testing.B) {
			parsed := mustParse(b, c[1])
			b.ReportAllocs()
			for b.Loop() {
				parsed.Matches(m)
			}
		})
	}
}

func BenchmarkParse(b *testing.B) {
	for _, count := range []int{10, 50_000} {
		for _, c := range [][2]string{
			{"In", "region IN (" + repeated("'r%d'", ", ", count) + ")"},
			{"Chain", repeated("qty = %d", " OR ", count)},
			{"Like", "sku LIKE '" + repeated("%d_", "%", count) + "'"},
		} {
			b.Run(fmt.Sprint(c[0], count), func(b *testing.B) {
				for b.Loop() {
					mustParse(b, c[1])
				}
			})
		}
	}
}
