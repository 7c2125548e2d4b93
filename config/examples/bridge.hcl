# Orders leave ActiveMQ, are copied to RabbitMQ and NATS, and keep each customer's order.

broker "legacy" {
  url      = "stomp://mq.example:61613"
  username = "app"
  password = env("MQ_PASSWORD")
}

broker "rabbit" {
  url      = "amqps://rabbit.example"
  username = "app"
  password = env("MQ_PASSWORD")
  create   = true
}

broker "cloud" {
  url    = "nats://nats.example:4222"
  create = true

  stream {
    name     = "ORDERS"
    subjects = ["orders.>"]
    replicas = 3
  }
}

route "orders" {
  from "legacy" { queue = "orders" }

  order_by = "customer"

  filter "order_id" {
    module = "builtin:jsonid"
    config = { path = "order.id" }
  }

  to "rabbit" { queue = "orders" }
  to "cloud" {
    queue = "orders.all"
    compress { above = "4KiB" }
  }

  dead_letter "legacy" { queue = "orders.dead" }
}
