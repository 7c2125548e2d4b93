package app

import (
	"context"
	"fmt"
	"log/slog"
	"sync"

	"github.com/wasmrouter/wasmrouter/bridge/nats"
	"github.com/wasmrouter/wasmrouter/config"
	"github.com/wasmrouter/wasmrouter/store/jetstream"
)

// sharedStore is the store on a broker, if the config has one.
type sharedStore struct {
	store *jetstream.Store
	block *config.Store
	// stopSurveys waits for the goroutine that looks for abandoned messages.
	stopSurveys func()
}

func (s *sharedStore) close() {
	if s.store != nil {
		s.stopSurveys()
		s.store.Close()
		s.store, s.block = nil, nil
	}
}

// SharedStoreOptions say how to reach a store on a broker.
func SharedStoreOptions(block *config.Store, logger *slog.Logger) jetstream.Options {
	return jetstream.Options{
		Connect: nats.Connector(Endpoint(block.Broker), block.Broker.Fallbacks...),
		Name:    block.Name, Replicas: block.Replicas, Lease: block.Lease, Timeout: block.Broker.Timeout, Logger: logger.With("store", block.Name),
	}
}

// Claim is what tells a route's replicas from other routes of its name.
func Claim(loaded *config.Config, block *config.Route) jetstream.Claim {
	host := hostName()
	claim := jetstream.Claim{Owner: owner(loaded), Ends: jetstream.Ends{To: map[string][]string{}}}
	// One address is several sources, if each reader has its own place in it or its own part of it.
	from := block.From
	part := []string{reader(loaded, block).Route, from.Subscription, from.Consumer}
	if from.Selector != nil {
		part = append(part, from.Selector.String())
	}
	for _, location := range loaded.Store.Locations(from.Place, host) {
		claim.Ends.From = append(claim.Ends.From, fmt.Sprintf("%s %q", location, part))
	}
	for _, to := range block.To {
		claim.Ends.To[to.Name] = loaded.Store.Locations(to.Place, host)
	}
	return claim
}

// storeLocations names a shared store to the broker that a route reads.
func storeLocations(store *config.Store, source *config.Broker) (locations []string) {
	if source.SharesServer(store.Broker) {
		return []string{"store:" + store.Name}
	}
	for _, server := range store.Broker.Servers() {
		locations = append(locations, "store:"+store.Name+"@"+server)
	}
	return locations
}

// openSharedStore makes the connection match the config. The routes that use one that changes have stopped.
func (a *App) openSharedStore(loaded *config.Config) {
	s, block := &a.shared, loaded.Store
	if s.store != nil && (!block.IsShared() || block.Digest != s.block.Digest) {
		s.close()
	}
	if a.noteSharedStore(loaded); !block.IsShared() {
		return
	}
	if s.store == nil {
		s.store, s.block = jetstream.Open(SharedStoreOptions(block, a.logger)), block
	} else {
		s.stopSurveys()
	}
	ctx, cancel := context.WithCancel(context.Background())
	var surveyor sync.WaitGroup
	surveyor.Go(func() { a.reportAbandoned(ctx, loaded) })
	s.stopSurveys = func() { cancel(); surveyor.Wait() }
}
