package config

import (
	"slices"
	"strings"
)

// readerIndex finds routes by their source, so that not every two need be compared.
type readerIndex map[readerKey][]*Route

type readerKey struct {
	host, name string
	relation   relation
}

// relation is what a key's name is to a source's address.
type relation int

const (
	wholeAddress relation = iota
	// wholeStem is all the segments before the first wildcard, and partOfStem fewer of them.
	wholeStem
	partOfStem
)

// stems lists the first none, one, two and so on of an address's segments, as far as they are fixed.
func stems(address string) (stems []string) {
	segments := strings.Split(address, ".")
	if varies := slices.IndexFunc(segments, func(segment string) bool { return hasWildcard(segment) || strings.Contains(segment, "${") }); varies >= 0 {
		segments = segments[:varies]
	}
	for stem, i := "", 0; ; i++ {
		if stems = append(stems, stem); i == len(segments) || len(stem) > longestAddress {
			return stems
		}
		stem += segments[i] + "."
	}
}

func indexReaders(routes []*Route) readerIndex {
	index := readerIndex{}
	for _, route := range routes {
		for _, from := range route.From.Each() {
			if !from.isValid() {
				continue
			}
			add := func(name string, relation relation) {
				key := readerKey{from.Broker.URL.Host, name, relation}
				index[key] = append(index[key], route)
			}
			if add(from.Address.Name, wholeAddress); hasWildcard(from.Address.Name) {
				all := stems(from.Address.Name)
				add(all[len(all)-1], wholeStem)
				for _, part := range all[:len(all)-1] {
					add(part, partOfStem)
				}
			}
		}
	}
	return index
}

// near lists the routes that a place may feed, for a route that reads the address source.
func (index readerIndex) near(place Place, source string) (routes []*Route) {
	for _, to := range place.Each() {
		if !to.isValid() {
			continue
		}
		host, address := to.Broker.URL.Host, strings.ReplaceAll(to.Address.Name, "${source.address}", source)
		routes = append(routes, index[readerKey{host, to.Address.Name, wholeAddress}]...)
		all := stems(address)
		for _, stem := range all {
			routes = append(routes, index[readerKey{host, stem, wholeStem}]...)
		}
		if address != to.Address.Name { // a narrower wildcard reads some of it
			routes = append(routes, index[readerKey{host, all[len(all)-1], partOfStem}]...)
		}
	}
	return routes
}
