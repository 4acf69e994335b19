global: {scrape_interval: 5s, evaluation_interval: 5s}
rule_files: [/chart/alerts.yaml]
scrape_configs:
  - job_name: cadastre
    static_configs:
      - targets: ["ip-history:8080"]
      # route-sync is in node-1's network.
      - targets: ["allocator:8080", "node-ipam:8080", "ip-repair:8080", "pool-ipam:8080", "node-1:8080", "lb-sync:8080"]
