store {
  dir      = "/data/store"
  max_size = "6GiB" # for each route; leave room on the volume for compaction
}

# The kubelet and Prometheus come by the pod's address.
admin { listen = "0.0.0.0:9797" }

# The containers of a pod share their loopback.
broker "app" { listen = "http://127.0.0.1:8484" }

broker "central" {
  url      = "amqps://mq.example:5671"
  username = "app"
  password = file("mq-password") # a key of the Secret "router"
}

route "orders" {
  from "app" { queue = "orders" }
  to "central" { queue = "orders" }
}
