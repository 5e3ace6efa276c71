# Run by scripts/alerts.sh.
rule_files: [alerts.yml]
evaluation_interval: 1m

tests:
  - name: dead letters alert while they grow, and not once they are old or drained
    interval: 1m
    input_series:
      - series: peeklock_messages{entity="growing", kind="queue", state="dead"}
        values: 0x9 3x40
      - series: peeklock_messages{entity="old", kind="queue", state="dead"}
        values: 7x50
      - series: peeklock_messages{entity="drained", kind="queue", state="dead"}
        values: 0x9 3x5 0x34
      - series: peeklock_messages{entity="busy", kind="queue", state="active"}
        values: 0+10x50
    alert_rule_test:
      - { alertname: PeeklockDeadLettersGrowing, eval_time: 14m }
      - alertname: PeeklockDeadLettersGrowing
        eval_time: 17m
        exp_alerts:
          - exp_labels: { severity: warning, entity: growing, kind: queue, state: dead }
            exp_annotations:
              summary: Dead letters in growing grew by 3 in 15 minutes
              description: "See their reasons with: peeklock dlq list growing"
      - { alertname: PeeklockDeadLettersGrowing, eval_time: 30m }

  - name: Event Grid's dead letters alert while they grow, and its retries do not
    interval: 1m
    input_series:
      - series: peeklock_eventgrid_events{topic="orders", subscription="growing", state="dead"}
        values: 0x9 3x40
      - series: peeklock_eventgrid_events{topic="orders", subscription="old", state="dead"}
        values: 7x50
      - series: peeklock_eventgrid_events{topic="orders", subscription="slow", state="retrying"}
        values: 0+10x50
    alert_rule_test:
      - alertname: PeeklockDeadEventsGrowing
        eval_time: 17m
        exp_alerts:
          - exp_labels: { severity: warning, topic: orders, subscription: growing, state: dead }
            exp_annotations:
              summary: Event Grid's dead letters in orders/growing grew by 3 in 15 minutes
              description: "See their attempts with: peeklock grid dlq list orders growing"
      - { alertname: PeeklockDeadEventsGrowing, eval_time: 30m }

  - name: a backlog alerts once it has been old for five minutes
    interval: 1m
    input_series:
      - series: peeklock_oldest_message_age_seconds{entity="stuck", kind="queue"}
        values: 0+60x20 0x5
      - series: peeklock_oldest_message_age_seconds{entity="slow", kind="queue"}
        values: 500x26
    alert_rule_test:
      - { alertname: PeeklockBacklogAgeing, eval_time: 15m }
      - alertname: PeeklockBacklogAgeing
        eval_time: 16m
        exp_alerts:
          - exp_labels: { severity: warning, entity: stuck, kind: queue }
            exp_annotations:
              summary: The oldest message in stuck has waited 16m 0s
              description: Its receivers are gone, too slow, or failing on one message.
      - { alertname: PeeklockBacklogAgeing, eval_time: 22m }

  - name: an entity alerts past nine tenths of its quota
    interval: 1m
    input_series:
      - { series: 'peeklock_size_bytes{entity="full"}', values: 95x6 }
      - { series: 'peeklock_quota_bytes{entity="full"}', values: 100x6 }
      - { series: 'peeklock_size_bytes{entity="roomy"}', values: 95x6 }
      - { series: 'peeklock_quota_bytes{entity="roomy"}', values: 200x6 }
    alert_rule_test:
      - alertname: PeeklockNearQuota
        eval_time: 6m
        exp_alerts:
          - exp_labels: { severity: warning, entity: full }
            exp_annotations:
              summary: full is 95% full
              description: Sends are refused at the quota. Dead letters count toward it.

  - name: a server alerts when it stays unhealthy or away, and not for a quick reload
    interval: 1m
    input_series:
      - { series: 'peeklock_healthy{instance="failing"}', values: 1 0x4 }
      - { series: 'peeklock_unanswered_entities{instance="failing"}', values: 0 1x4 }
      - { series: 'peeklock_healthy{instance="reloaded"}', values: 1 1 1 1 0 1 }
      - { series: 'up{job="peeklock", instance="gone"}', values: 1 0x4 }
      - { series: 'up{job="another", instance="gone"}', values: 1 0x4 }
    alert_rule_test:
      - alertname: PeeklockUnhealthy
        eval_time: 4m
        exp_alerts:
          - exp_labels: { severity: critical, instance: failing }
            exp_annotations:
              summary: The store or an entity of failing is not usable
              description: The server's log has the cause.
      - alertname: PeeklockDown
        eval_time: 4m
        exp_alerts:
          - exp_labels: { severity: critical, job: peeklock, instance: gone }
            exp_annotations:
              summary: gone cannot be scraped
              description: It has stopped, or refuses the scraper's credentials.
