package config_test

import (
	"fmt"
	"strings"
	"testing"
)

// nested applies a pattern with a %s to its own result.
func nested(pattern, innermost string, times int) string {
	for range times {
		innermost = strings.ReplaceAll(pattern, "%s", innermost)
	}
	return innermost
}

func TestExpressionsThatBlowUpAreRefused(t *testing.T) {
	const budget, operators = "too much working out", "256 operators"
	kilo := `format("%1000s", "")`
	mega := fmt.Sprintf(`replace(%s, " ", %[1]s)`, kilo)
	for expression, want := range map[string]string{
		strings.Repeat("!", 1000) + "true":                                 operators,
		strings.Repeat("true ? 1 : ", 1000) + "1":                          operators,
		strings.Repeat("1 + ", 1000) + "1":                                 operators,
		"[]" + strings.Repeat("[*]", 1000):                                 operators,
		`"` + strings.Repeat("%{if true}", 1000) + `"`:                     operators,
		strings.Repeat("(]", 1000):                                         "nest 64 deep",
		strings.Repeat("9", 1000):                                          "number that is too long",
		`jsondecode("` + strings.Repeat("[", 1000) + `")`:                  "JSON may nest 64 deep",
		nested(`[for i in range(1000) : %s]`, `format("%100000s", "")`, 3): budget,
		nested(`[for x in [%s] : "${x}${x}${x}${x}"][0]`, mega, 20):        budget,
		nested(`[for x in [%s] : [x, x, x, x, x, x, x, x]][0]`, kilo, 20):  budget,
		`format("%999999999999s", "")`:                                     budget,
		`format("%.999999999f", 1)`:                                        budget,
		`format("%d", "1e99999999")`:                                       budget,
		`formatlist("%9999999s", range(1000))`:                             budget,
		fmt.Sprintf(`replace(%s, " ", %[1]s)`, mega):                       budget,
		fmt.Sprintf(`join(%s, range(1000))`, mega):                         budget,
		fmt.Sprintf(`split("", replace(%s, " ", "0123456789"))`, mega):     budget,
		`range("1e99999999", "2e99999999")`:                                budget,
		`"` + strings.Repeat("$ ", 20_000) + `"`:                           "text that is too long",
		`1e99999999`:                                                       budget,
		`tonumber("1e-99999999")`:                                          budget,
		`toset(flatten([for i in range(100) : range(1000)]))`:              budget,
	} {
		if report := problemsOf(t, route("order_by = "+expression)).Error(); !strings.Contains(report, "has a problem") || !strings.Contains(report, want) {
			t.Errorf("want one problem with %q for %.100s\ngot: %.500s", want, expression, report)
		}
	}
}

func manyRoutes(blocks, each int) string {
	text := brokers
	for i := range blocks {
		text += fmt.Sprintf(`route "r%d" {
  for_each = distinct(flatten([for i in range(%d) : formatlist("${i}-%%d", range(100))]))
  from "a" { queue = "in%[1]d.${each.key}.>" }
  to "a" { queue = "out.${source.address}" }
}
`, i, each/100)
	}
	return text
}

func TestFloodsAreRefused(t *testing.T) {
	if routes := mustLoad(t, "router.hcl", manyRoutes(2, 200)).Routes; len(routes) != 400 || routes[101].Name != "r0/1-1" {
		t.Errorf("there are %d routes", len(routes))
	}
	for text, want := range map[string]string{
		manyRoutes(200, 1000):              "Too many routes",
		route(`tries = "1e99999999"`):      "too much working out",
		strings.Repeat("@ ", 1_000_001):    "a million words",
		strings.Repeat("x {}\n", 1000):     "more problems than these 200",
		strings.Repeat(" ", 8<<20) + "x=1": "limit of 8 MiB",
	} {
		if _, err := load(t, "router.hcl", text); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("want %q for %.100s\ngot: %.500v", want, text, err)
		}
	}
}
