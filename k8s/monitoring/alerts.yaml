# Prometheus rules for one cluster. See docs/monitoring.md.
groups:
  - name: farshore
    rules:
      - alert: FarshoreHasNoLeader
        expr: absent(farshore_leader == 1)
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: No scheduler leads, or none can be scraped.
          description: Read the schedulers' logs. Check their stores, and the token that Prometheus sends.

      - alert: FarshoreCatalogIsDown
        expr: farshore_catalog_up == 0
        for: 1m
        labels: {severity: critical}
        annotations:
          summary: The catalog's database fails or does not answer, so calls that write fail.
          description: The status page has the error.

      - alert: FarshoreHasNoWorkers
        expr: sum(farshore_workers{state="ready"}) == 0
        for: 10m
        labels: {severity: critical}
        annotations:
          summary: No worker is ready.
          description: Read the workers' logs, and run `farshore doctor` where they run.

      - alert: FarshoreLosesWorkers
        expr: sum(increase(farshore_workers_lost_total[30m])) > 2.5
        labels: {severity: warning}
        annotations:
          summary: Three or more workers were lost in half an hour.
          description: Look for crashes, evictions, and a grace period that is too short for a drain.

      - alert: FarshoreWorkIsStuck
        expr: sum(farshore_queued_opens + farshore_queued_tasks) > 0 and sum(rate(farshore_device_busy_seconds_total[5m])) == 0
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: Work is waiting, and every device is idle.
          description: The status page shows what the work waits for, and whose sessions hold the devices.

      - alert: FarshoreBlobStoreIsNearlyFull
        expr: farshore_blob_held_bytes / (farshore_blob_capacity_bytes > 0) > 0.9
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "{{ $value | humanizePercentage }} of the blob store cannot be evicted."
          description: Delete checkpoints, release jobs, or give the store more room.

      - alert: FarshoreCertificateExpires
        expr: farshore_certificate_expiry_timestamp_seconds - time() < 14 * 86400
        labels: {severity: warning}
        annotations:
          summary: The certificate of {{ $labels.instance }} has less than 14 days left.
          description: Renew it and the workers'. Servers reread them without a restart.

      - alert: FarshoreTenantIsAtQuota
        # Stored bytes include blobs that can be evicted.
        expr: farshore_tenant_use{resource!="stored_bytes"} >= farshore_tenant_quota
        for: 30m
        labels: {severity: info}
        annotations:
          summary: "{{ $labels.tenant }} has been at its quota of {{ $labels.resource }} for half an hour."
          description: Have it free something, or raise the quota with `farshore quota`.
