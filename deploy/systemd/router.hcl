store { dir = "/var/lib/wasmrouter/store" }

broker "app" { listen = "http://127.0.0.1:8484" }

broker "central" {
  url      = "amqps://mq.example:5671"
  username = "app"
  password = file("mq-password")
}

route "orders" {
  from "app" { queue = "orders" }
  to "central" { queue = "orders" }
}
