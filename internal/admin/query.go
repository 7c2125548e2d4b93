package admin

import (
	"cmp"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"slices"
	"strconv"
)

// taking refuses a call with parameters other than the named ones. A call with no
// route or selector acts on everything, so one that is misspelt must not go unseen.
func taking(next http.HandlerFunc, names ...string) http.HandlerFunc {
	return func(w http.ResponseWriter, r *http.Request) {
		if err := checkQuery(r, names); err != nil {
			respondError(w, fmt.Errorf("%w: %w", errBadRequest, err))
			return
		}
		next(w, r)
	}
}

func checkQuery(r *http.Request, names []string) error {
	if read, _ := io.CopyN(io.Discard, r.Body, 1); read > 0 {
		return fmt.Errorf("the parameters %q go in the query, not in a body", names)
	}
	query, err := url.ParseQuery(r.URL.RawQuery)
	if err != nil {
		return err
	}
	for name, values := range query {
		switch {
		case !slices.Contains(names, name):
			return fmt.Errorf("there is no parameter %.50q, only %q", name, names)
		case len(values) > 1:
			return fmt.Errorf("%s is given twice", name)
		case values[0] == "" && (name == "route" || name == "select"):
			return fmt.Errorf("%s is empty; to mean all, leave it out", name)
		case values[0] != "true" && values[0] != "false" && (name == "dry_run" || name == "resend_doubts"):
			return fmt.Errorf("%s must be true or false", name)
		}
	}
	return nil
}

// number is zero for a parameter that is not given.
func number(query url.Values, name string, most int) (int, error) {
	value, err := strconv.Atoi(cmp.Or(query.Get(name), "0"))
	if err != nil || value < 0 || value > most {
		return 0, fmt.Errorf("%w: %s must be a whole number up to %d", errBadRequest, name, most)
	}
	return value, nil
}
