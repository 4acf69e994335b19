reserved:
  - {name: office, ranges: [10.244.1.0/24], description: Office LAN}
