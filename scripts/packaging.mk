# The static binary, man pages, installation and the Debian package. The Makefile includes this.

.PHONY: deb install man static uninstall
PAGES := $(basename $(notdir $(wildcard Documentation/*.md)))
COMMAND_PAGES := $(patsubst %,$(BUILD)/man/%.1,$(filter prof prof-%,$(PAGES)))
TOPIC_PAGES := $(patsubst %,$(BUILD)/man/prof-%.7,$(filter-out prof prof-% architecture contributing,$(PAGES)))

# Few distributions have an archive of libipt. Without one, the static prof records traces but does not decode them.
STATIC_IPT = $(if $(IPT_FLAGS),$(filter /%,$(shell $(LINK) -print-file-name=libipt.a)))
STATIC_PT := $(patsubst $(BUILD)/obj/%,$(BUILD)/obj/static/%,$(call objects,$(wildcard lib/pt/*.cpp)))
STATIC_INPUTS := $(STATIC_PT) $(call objects,$(filter-out lib/pt/%,$(LIB_SOURCES)) $(TOOL_SOURCES)) \
  $(patsubst %.cpp,$(BUILD)/obj/%.o,$(wildcard tools/prof/static/*.cpp))
static: $(BUILD)/prof-static
# libgcc_eh comes first for the reason given at LIBS.
$(BUILD)/prof-static: $(STATIC_INPUTS)
	$(call say,LINK,$@) $(LINK) -static -s -o $@ $^ -Wl,--gc-sections,--wrap=dlopen,--wrap=getpwuid,--wrap=getpwnam \
	  -Wl,--start-group -lgcc_eh $(filter-out -lfmt,$(shell $(PKG_CONFIG) --static --libs $(PACKAGES) libunwind-generic)) \
	  $(STATIC_IPT) -liberty -Wl,--end-group -pthread

-include $(STATIC_PT:.o=.d)
$(BUILD)/obj/static/%.o: %.cpp $(BUILD)/flags $(BUILD)/ipt-flags
	@mkdir -p $(@D)
	$(call say,CXX,$<) $(COMPILE) $(UNITY_FLAGS) $(if $(STATIC_IPT),$(IPT_FLAGS)) -MMD -MP -c -o $@ $<

man: $(COMMAND_PAGES) $(TOPIC_PAGES)
define make_page
@scripts/dependencies check man
@mkdir -p $(@D)
$(call say,MAN,$@) scripts/man-page $< $(VERSION) >$@
endef
$(BUILD)/man/%.1: Documentation/%.md scripts/man-page
	$(make_page)
$(BUILD)/man/prof-%.7: Documentation/%.md scripts/man-page
	$(make_page)

SHARE = $(DESTDIR)$(PREFIX)/share
define install_files
install -D -m 755 $(BUILD)/prof '$(DESTDIR)$(PREFIX)/bin/prof'
@install -D -m 644 -t '$(SHARE)/man/man1' $(COMMAND_PAGES)
@install -D -m 644 -t '$(SHARE)/man/man7' $(TOPIC_PAGES)
@install -D -m 644 -t '$(SHARE)/doc/prof' $(wildcard Documentation/*.*)
install -D -m 644 scripts/completion/prof.bash '$(SHARE)/bash-completion/completions/prof'
install -D -m 644 scripts/completion/_prof '$(SHARE)/zsh/site-functions/_prof'
endef
install: $(BUILD)/prof man
	$(install_files)

uninstall:
	rm -f '$(DESTDIR)$(PREFIX)/bin/prof' '$(SHARE)/bash-completion/completions/prof' '$(SHARE)/zsh/site-functions/_prof' \
	  $(foreach page,$(notdir $(COMMAND_PAGES)),'$(SHARE)/man/man1/$(page)') \
	  $(foreach page,$(notdir $(TOPIC_PAGES)),'$(SHARE)/man/man7/$(page)')
	rm -rf '$(SHARE)/doc/prof'

deb: override PREFIX = /usr
deb: override DESTDIR = $(BUILD)/deb
deb: $(BUILD)/prof man
	@scripts/dependencies check deb
	rm -rf '$(DESTDIR)'
	$(install_files)
	scripts/make-deb '$(DESTDIR)' $(VERSION) $(BUILD)
