# Prometheus alert rules for wasmrouter. RouterDown expects the scrape job to be called wasmrouter.
groups:
  - name: wasmrouter
    rules:
      - alert: RouterDown
        expr: up{job="wasmrouter"} == 0
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: "The router at {{ $labels.instance }} does not answer."
      - alert: RouterRouteNotReady
        expr: router_route_ready == 0
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: "Route {{ $labels.route }} cannot take messages. `router status` says why."
      - alert: RouterNoReplicaActive
        expr: max without (instance, pod) (router_route_active) == 0 and max without (instance, pod) (router_route_ready) == 1
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: "Every router of route {{ $labels.route }} stands by. `router status` says for whom."
      - alert: RouterDestinationDown
        expr: router_destination_connected == 0
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "Route {{ $labels.route }} cannot connect to {{ $labels.to }}."
      - alert: RouterMessagesWaiting
        expr: router_oldest_pending_age_seconds > 600
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "A message of route {{ $labels.route }} has waited {{ $value | humanizeDuration }} for {{ $labels.to }}."
      - alert: RouterUnitsHeld
        expr: router_held_units > 0 or router_source_unreadable_messages > 0 or router_source_standstill == 1
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "Route {{ $labels.route }} holds failed messages. See `router held list`."
      - alert: RouterRoutePaused
        expr: router_route_paused == 1 or router_destination_paused == 1
        for: 30m
        labels: {severity: warning}
        annotations:
          summary: "Route {{ $labels.route }} is paused. `router status` says why."
      - alert: RouterFallingBehind
        expr: router_source_depth_messages > 1000 and deriv(router_source_depth_messages[10m]) > 0
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: "The backlog at the source of route {{ $labels.route }} keeps growing."
      - alert: RouterStoreNearlyFull
        expr: router_store_bytes / router_store_limit_bytes > 0.8
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "Route {{ $labels.route }} has used {{ $value | humanizePercentage }} of its quota in the store."
      - alert: RouterDeadLettering
        expr: increase(router_dead_lettered_total[10m]) > 0
        labels: {severity: warning}
        annotations:
          summary: "Route {{ $labels.route }} is dead-lettering messages{{ with $labels.to }} for {{ . }}{{ end }}."
      - alert: RouterMessagesNotDelivered
        expr: >-
          increase(router_expired_total[10m]) > 0
          or increase(router_abandoned_total[10m]) > 0
          or increase(router_store_discarded_total[10m]) > 0
        labels: {severity: warning}
        annotations:
          summary: "Messages of route {{ $labels.route }} have expired, or been given up as its config allows."
      - alert: RouterReloadRefused
        expr: router_config_reload_failed == 1
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "The router at {{ $labels.instance }} refused a new config, and still runs the old one."
