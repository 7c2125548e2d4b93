// Package manual has no code, only tests. They run the manual's examples from the pages' own text,
// and check the links, commands and flags that the pages name.
package manual
