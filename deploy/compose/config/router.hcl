store { dir = "/data/store" }

# A published port does not reach a container's loopback.
admin { listen = "0.0.0.0:9797" }

broker "app" {
  listen = "http://0.0.0.0:8484"
  token  = env("APP_TOKEN")
}

broker "nats" {
  url    = "nats://nats:4222"
  create = true
}

route "orders" {
  from "app" { queue = "orders" }
  to "nats" { queue = "orders" }
}
