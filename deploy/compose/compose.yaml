# The router in front of a NATS server. See docs/deployment.md.
name: wasmrouter

services:
  router:
    build: ../..
    image: wasmrouter
    restart: unless-stopped
    environment:
      APP_TOKEN: ${APP_TOKEN:?set it to the token that applications will send}
    ports:
      - 127.0.0.1:8484:8484
      - 127.0.0.1:9797:9797
    volumes:
      # A folder, since a mounted file does not follow an editor that replaces it.
      - ./config:/etc/router:ro
      - router:/data
    read_only: true
    cap_drop: [ALL]
    security_opt: ["no-new-privileges:true"]
    # Longer than drain_timeout.
    stop_grace_period: 20s

  # The router need not wait for it: messages stay in the store until it is up.
  nats:
    image: nats:2
    command: [--jetstream, --store_dir, /data]
    restart: unless-stopped
    volumes:
      - nats:/data

volumes:
  router:
  nats:
