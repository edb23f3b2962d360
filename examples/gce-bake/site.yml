- hosts: localhost
  connection: local
  gather_facts: false
  tasks:
    - name: Write the page
      ansible.builtin.copy:
        content: "shop {{ lookup('file', '/opt/shop/release') }}\n"
        dest: /opt/shop/index.html
        mode: "0644"
