# Prometheus alert rules for Peeklock. List this file under rule_files, and tune
# the thresholds to what your consumers promise.
groups:
  - name: peeklock
    rules:
      # By depth, not by a counter, so that it lasts through a restart and ends
      # when the dead letters are replayed or discarded.
      - alert: PeeklockDeadLettersGrowing
        expr: |
          peeklock_messages{state=~"dead|transfer_dead"}
            - min_over_time(peeklock_messages{state=~"dead|transfer_dead"}[15m]) > 0
        for: 5m
        labels:
          severity: warning
        annotations:
          summary: "Dead letters in {{ $labels.entity }} grew by {{ $value }} in 15 minutes"
          description: "See their reasons with: peeklock dlq list {{ $labels.entity }}"

      - alert: PeeklockDeadEventsGrowing
        expr: |
          peeklock_eventgrid_events{state="dead"}
            - min_over_time(peeklock_eventgrid_events{state="dead"}[15m]) > 0
        for: 5m
        labels:
          severity: warning
        annotations:
          summary: "Event Grid's dead letters in {{ $labels.topic }}/{{ $labels.subscription }} grew by {{ $value }} in 15 minutes"
          description: "See their attempts with: peeklock grid dlq list {{ $labels.topic }} {{ $labels.subscription }}"

      - alert: PeeklockBacklogAgeing
        expr: peeklock_oldest_message_age_seconds > 600
        for: 5m
        labels:
          severity: warning
        annotations:
          summary: "The oldest message in {{ $labels.entity }} has waited {{ $value | humanizeDuration }}"
          description: "Its receivers are gone, too slow, or failing on one message."

      - alert: PeeklockNearQuota
        expr: peeklock_size_bytes / peeklock_quota_bytes > 0.9
        for: 5m
        labels:
          severity: warning
        annotations:
          summary: "{{ $labels.entity }} is {{ $value | humanizePercentage }} full"
          description: "Sends are refused at the quota. Dead letters count toward it."

      - alert: PeeklockUnhealthy
        expr: peeklock_healthy == 0 or peeklock_unanswered_entities > 0
        for: 2m
        labels:
          severity: critical
        annotations:
          summary: "The store or an entity of {{ $labels.instance }} is not usable"
          description: "The server's log has the cause."

      # A server whose store has failed for good exits, so it cannot say so itself.
      - alert: PeeklockDown
        expr: up{job="peeklock"} == 0
        for: 2m
        labels:
          severity: critical
        annotations:
          summary: "{{ $labels.instance }} cannot be scraped"
          description: "It has stopped, or refuses the scraper's credentials."
