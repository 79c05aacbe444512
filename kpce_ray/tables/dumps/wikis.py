"""Each large Wikipedia's own words. They add to the English ones, which MediaWiki knows in every language."""

from typing import NamedTuple


class Words(NamedTuple):
    """One wiki's own words. Each field lists them in lower case, with bars between them.

    `hidden` has the prefixes of files and categories with their aliases, of which a dump declares only one each, and
    `template` is the prefix of templates. The last three are patterns that mark a disambiguation page: the name of its
    template, the bracket that ends its title, and the words before a colon in its lead.
    """

    redirect: str = ""
    hidden: str = ""
    template: str = ""
    ambiguous_template: str = ""
    ambiguous_title: str = ""
    ambiguous_lead: str = ""


# fmt: off
WORDS = {
    "ar": Words("تحويل", "ملف|صورة|تصنيف", "قالب",
                "توضيح|صفحة توضيح", "توضيح", r"قد (يقصد|يُقصد)[^.:\n]{0,60}"),
    "ca": Words("redirecció", "fitxer|imatge|categoria", "plantilla",
                "desambiguació|biografies", "desambiguació", "pot referir-se a"),
    "cs": Words("přesměruj", "soubor|obrázek|kategorie", "šablona",
                "rozcestník( - .+)?", "rozcestník", "může znamenat"),
    "de": Words("weiterleitung", "datei|bild|kategorie", "vorlage",
                "begriffsklärung", "begriffsklärung", "steht für|ist der (familien)?name (folgender|von) [\\w ]{1,40}"),
    "es": Words("redirección|redireccion", "archivo|imagen|categoría", "plantilla",
                "desambiguaci[óo]n|desambig|des", "desambiguación", "puede (referirse|hacer referencia) a"),
    "fa": Words("تغییرمسیر|تغییر_مسیر", "پرونده|تصویر|رده", "الگو",
                "ابهام[\u200c ]?زدایی", "ابهام[\u200c ]?زدایی"),
    "fi": Words("ohjaus|uudelleenohjaus", "tiedosto|kuva|luokka", "malline",
                "täsmennyssivu|täsmennys", "täsmennyssivu", "voi tarkoittaa"),
    "fr": Words("redirection", "fichier|catégorie", "modèle",
                "homonymie( .+)?|patronymie|toponymie|sigle|bandeau standard pour page d'homonymie",
                "homonymie", "peut (désigner|faire référence à|se référer à)"),
    "he": Words("הפניה", "קובץ|תמונה|קטגוריה", "תבנית", "פירושונים", "פירושונים"),
    "id": Words("alih", "berkas|gambar|kategori", "templat",
                "disambiguasi", "disambiguasi", "dapat (merujuk|mengacu) (ke)?pada"),
    "it": Words("rinvia|rinvio|rimando", "immagine|categoria", "",
                "disambigua", "disambigua", "può riferirsi a"),
    "ja": Words("転送|リダイレクト", "ファイル|画像|カテゴリ", "テンプレート",
                r"aimai|(\w+の)?曖昧さ回避", "曖昧さ回避"),
    "ko": Words("넘겨주기", "파일|그림|분류", "틀", "동음이의어?|동명이인", "동음이의"),
    "nl": Words("doorverwijzing", "bestand|afbeelding|categorie", "sjabloon",
                "dp|dpintro|doorverwijspagina", "doorverwijspagina", "kan verwijzen naar"),
    "pl": Words("patrz|przekieruj|tam", "plik|grafika|kategoria", "szablon",
                "ujednoznacznienie", "ujednoznacznienie", "może (oznaczać|odnosić się do)"),
    "pt": Words("redirecionamento", "ficheiro|arquivo|imagem|categoria", "predefinição",
                "desambiguação|desambig", "desambiguação", "pode (referir-se|se referir) a"),
    "ru": Words("перенаправление|перенапр", "файл|изображение|категория|к", "шаблон",
                "неоднозначность2?|многозначность|список (однофамильцев|(полных )?тёзок)(-тёзок)?",
                "значения", "может означать"),
    "sv": Words("omdirigering", "fil|bild|kategori", "mall",
                "(namn|robotskapad )?förgrening|förgreningssida|gren|grensida", "olika betydelser",
                "kan (syfta på|avse)"),
    "tr": Words("yönlendirme|yönlendir", "dosya|resim|kategori", "şablon",
                "anlam ayrımı", "anlam ayrımı", "şu anlamlara gelebilir"),
    "uk": Words("перенаправлення|перенаправление|перенапр", "файл|зображення|изображение|категорія|категория", "шаблон",
                "неоднозначність|багатозначність", "значення", "може означати"),
    "vi": Words("đổi", "tập tin|hình|thể loại", "bản mẫu",
                "(trang )?định hướng", "định hướng", "có thể (chỉ|đề cập đến)"),
    "zh": Words("重定向|重新導向", "文件|档案|檔案|图像|圖像|图片|圖片|分类|分類", "模板",
                "消歧[义義][页頁]?|分歧[页頁]?", "消歧[义義]", "可以指|可能指|可指"),
}
# fmt: on
WORDS |= dict.fromkeys(["gan", "lzh", "wuu", "yue"], WORDS["zh"])


def words_of(language: str) -> Words:
    return WORDS.get(language, Words())
