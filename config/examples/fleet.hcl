# One config for every shop of a fleet: router run fleet.hcl --var shop=berlin

variable "shop" { default = "demo" }
variable "queues" { default = ["orders", "returns", "stock"] }

# Each shop's subscriptions get names of their own.
site = var.shop

store { dir = "data" }

broker "shop" { url = "stomp://localhost:61613" }
broker "east" { url = ["amqps://east-1.example", "amqps://east-2.example"] }
broker "west" { url = "amqps://west.example" }

# Units are spread over the members, and each stays with its own.
destination "audit" {
  queue = "audit"
  member "east" {}
  member "west" {}
}

route "up" {
  for_each = var.queues

  from "shop" { queue = each.value }
  to "east" {
    queue      = "${source.address}.${message.properties.region}"
    properties = { shop = var.shop }
  }
  to "audit" { ttl = "720h" }
}

route "prices" {
  from "east" {
    topic        = "prices.>"
    subscription = "prices"
  }
  to "shop" { topic = source.address }
}
