# Run with: promtool test rules alerts_test.yml
rule_files: [alerts.yml]
tests:
  - name: a unit that stays held alerts, and one that passes does not
    interval: 1m
    input_series:
      - {series: 'router_held_units{route="stuck", to="cloud"}', values: 1x10}
      - {series: 'router_held_units{route="mended", to="cloud"}', values: 1 1 1 0x7}
    alert_rule_test:
      - {alertname: RouterUnitsHeld, eval_time: 2m}
      - alertname: RouterUnitsHeld
        eval_time: 6m
        exp_alerts:
          - exp_labels: {severity: warning, route: stuck, to: cloud}
            exp_annotations: {summary: "Route stuck holds failed messages. See `router held list`."}

  - name: standbys alert only when none is active
    interval: 1m
    input_series:
      - {series: 'router_route_active{route="served", instance="a"}', values: 1x10}
      - {series: 'router_route_active{route="served", instance="b"}', values: 0x10}
      - {series: 'router_route_ready{route="served", instance="b"}', values: 1x10}
      - {series: 'router_route_active{route="idle", instance="b"}', values: 0x10}
      - {series: 'router_route_ready{route="idle", instance="b"}', values: 1x10}
    alert_rule_test:
      - alertname: RouterNoReplicaActive
        eval_time: 6m
        exp_alerts:
          - exp_labels: {severity: critical, route: idle}
            exp_annotations: {summary: "Every router of route idle stands by. `router status` says for whom."}

  - name: a backlog alerts while it grows, and not while it drains
    interval: 1m
    input_series:
      - {series: 'router_source_depth_messages{route="growing"}', values: 2000+100x30}
      - {series: 'router_source_depth_messages{route="draining"}', values: 90000-100x30}
    alert_rule_test:
      - alertname: RouterFallingBehind
        eval_time: 20m
        exp_alerts:
          - exp_labels: {severity: warning, route: growing}
            exp_annotations: {summary: The backlog at the source of route growing keeps growing.}

  - name: the store alerts before it is full
    interval: 1m
    input_series:
      - {series: 'router_store_bytes{route="orders"}', values: 50x9 90x10}
      - {series: 'router_store_limit_bytes{route="orders"}', values: 100x20}
    alert_rule_test:
      - {alertname: RouterStoreNearlyFull, eval_time: 9m}
      - alertname: RouterStoreNearlyFull
        eval_time: 16m
        exp_alerts:
          - exp_labels: {severity: warning, route: orders}
            exp_annotations: {summary: Route orders has used 90% of its quota in the store.}
