global:
  scrape_interval: 15s
  evaluation_interval: 15s

rule_files: [rules.yml]

scrape_configs:
  - job_name: duly # the rules go by this name
    static_configs:
      - targets: ["duly:9090"] # every process's admin port
