# Routing by content, with tests that `router test` runs without a broker.

broker "mq" { url = "amqp://mq.example" }

route "orders" {
  from "mq" { queue = "orders" }

  drop_unless = "region IN ('EU', 'UK')"

  filter "order_id" {
    module = "builtin:jsonid"
    config = { path = "id" }
  }

  to "mq" {
    queue = "urgent"
    when  = "JMSPriority >= 7"
  }
  to "mq" {
    queue     = "normal"
    otherwise = true
  }
  to "mq" {
    queue = "audit"
    filter "hide_card" {
      module = "builtin:redact"
      config = { paths = ["card"] }
    }
  }
}

test "by priority" {
  route = "orders"
  input = [
    { priority = 9, properties = { region = "EU" }, body = jsonencode({ id = "a", card = "4111" }) },
    { properties = { region = "UK" }, body = jsonencode({ id = "b" }) },
    { properties = { region = "US" }, body = jsonencode({ id = "c" }) },
  ]
  expect "mq/urgent" { messages = [{ id = "a", body = jsonencode({ id = "a", card = "4111" }) }] }
  expect "mq/normal" { messages = [{ id = "b" }] }
  expect "mq/audit" { messages = [{ body = jsonencode({ id = "a", card = "[redacted]" }) }, { id = "b" }] }
}

test "an order needs an ID" {
  route    = "orders"
  input    = [{ properties = { region = "EU" }, body = "{}" }]
  failures = 1
}
