// Package router is the engine: it moves messages from a source to destinations,
// in unit order, and loses none.
//
//	source -> intake -> queue -> dispatcher -> link -> sink
//	          filters   one for each destination
//
// The intake turns each delivery into entries. Each destination has a queue of
// entries and a dispatcher that sends them, one lane for each unit. A delivery
// is acknowledged when every entry made from it has left every queue.
//
// Retry, backoff, reconnection and ordering live here and nowhere else.
package router
