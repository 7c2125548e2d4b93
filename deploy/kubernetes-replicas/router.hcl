# The replicas keep nothing themselves: messages and leases are in this cluster.
broker "cluster" {
  url = [
    "nats://nats-0.nats-headless:4222",
    "nats://nats-1.nats-headless:4222",
    "nats://nats-2.nats-headless:4222",
  ]
  username = "router"
  password = file("nats-password") # a key of the Secret "router"
}

store {
  broker   = "cluster"
  replicas = 3
  max_size = "6GiB"
}

# The kubelet and Prometheus come by the pod's address.
admin { listen = "0.0.0.0:9797" }

broker "central" {
  url      = "amqps://mq.example:5671"
  username = "app"
  password = file("mq-password")
}

route "orders" {
  from "cluster" { queue = "orders" }
  to "central" { queue = "orders" }

  order_by   = "customer"
  partitions = 6 # divides evenly among 2, 3 or 6 replicas
}
