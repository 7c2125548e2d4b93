package main

import (
	"bytes"
	"fmt"
	"slices"
)

const (
	chartWidth, chartMargin = 760, 16
	// Names end at barStart. A bar's figure follows it.
	barStart, longestBar = 130, 470
	barHeight, lineStep  = 14, 19

	routerColour, orderedColour, unorderedColour = "#1f6feb", "#6e7781", "#c4cad1"
)

// chart draws the rate of each contender, on one scale, for the rows in which the router drains a backlog against others.
func chart(results []result) []byte {
	results = slices.DeleteFunc(slices.Clone(results), func(r result) bool { return r.method != drain || len(r.runs) < 2 })
	fastest := 1.0
	for _, r := range results {
		for _, runs := range r.runs {
			fastest = max(fastest, rate.median(runs))
		}
	}

	var body bytes.Buffer
	y := chartMargin + lineStep
	text := func(x int, attributes, words string) {
		fmt.Fprintf(&body, "<text x=\"%d\" y=\"%d\"%s>%s</text>\n", x, y, attributes, words)
	}
	bar := func(x, width int, colour string) {
		fmt.Fprintf(&body, "<rect x=\"%d\" y=\"%d\" width=\"%d\" height=\"%d\" fill=%q/>\n", x, y-barHeight+2, width, barHeight, colour)
	}
	text(chartMargin, ` font-size="16" font-weight="bold"`, "Messages a second, draining a backlog")
	y += lineStep + 6
	for i, key := range [][2]string{{routerColour, "The router, in order"}, {orderedColour, "Others, in order"}, {unorderedColour, "Others, unordered"}} {
		bar(chartMargin+i*170, barHeight, key[0])
		text(chartMargin+i*170+barHeight+6, "", key[1])
	}
	for _, r := range results {
		y += lineStep + 12
		text(chartMargin, ` font-weight="bold"`, r.title)
		for _, c := range r.contenders {
			if len(r.runs[c.name]) == 0 {
				continue
			}
			y += lineStep
			perSecond := rate.median(r.runs[c.name])
			width := int(perSecond / fastest * longestBar)
			text(barStart-8, ` text-anchor="end"`, c.name)
			bar(barStart, width, c.colour())
			text(barStart+width+6, "", rate.format(perSecond))
		}
	}
	return fmt.Appendf(nil, `<svg xmlns="http://www.w3.org/2000/svg" width="%[1]d" height="%[2]d" viewBox="0 0 %[1]d %[2]d" font-family="sans-serif" font-size="13" fill="#1f2328">
<rect width="100%%" height="100%%" fill="white"/>
%[3]s</svg>
`, chartWidth, y+chartMargin, &body)
}

func (c contender) colour() string {
	switch {
	case c.isRouter:
		return routerColour
	case c.unordered:
		return unorderedColour
	}
	return orderedColour
}
