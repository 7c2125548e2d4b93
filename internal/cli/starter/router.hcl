# A NATS server inside the router, so that nothing else need be installed.
# To use a broker of your own, give its url instead of listen and dir:
#   url      = "amqp://mq.example:5672"   # or stomp://, nats://
#   username = "app"
#   password = env("MQ_PASSWORD")
broker "local" {
  listen = "nats://127.0.0.1:4222"
  dir    = "data"
}

route "orders" {
  from "local" { queue = "orders" }

  # Each customer's orders arrive in the order in which they were sent.
  order_by = "customer"

  # A WebAssembly filter. Its source is in the folder "filter".
  filter "hide_card" {
    module = "filter/filter.wasm"
    config = { paths = ["card"] }
  }

  to "local" {
    queue = "orders.safe"
    compress { above = "1KiB" }
  }

  # A message that the filter cannot read goes here, and its customer's orders go on.
  dead_letter "local" { queue = "orders.dead" }
}
